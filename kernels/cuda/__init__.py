"""The CUDA back end: a ``.cu`` file and a launcher for each stage of training."""
