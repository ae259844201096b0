"""The formulas that both back ends follow. ``kernels/cuda/rules`` has each in CUDA C++."""
