"""A fitted model in other forms. An export predicts exactly as the model does, or is refused."""

from gputree.export._c import to_c
from gputree.export._dot import to_dot
from gputree.export._inputs import encode
from gputree.export._onnx import to_onnx
from gputree.export._shap import to_shap
from gputree.export._treelite import to_treelite
from gputree.export.rules import to_rules

__all__ = ["encode", "to_c", "to_dot", "to_onnx", "to_rules", "to_shap", "to_treelite"]
