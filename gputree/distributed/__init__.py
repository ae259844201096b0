"""Training and prediction on Dask. The model is the one that a fit in memory gives."""

from importlib.util import find_spec

if find_spec("distributed") is None:
    raise ImportError("gputree.distributed needs Dask: pip install 'gputree[dask]'")

from gputree.distributed._fit import fit
from gputree.distributed._predict import predict

__all__ = ["fit", "predict"]
