"""The formulas of ``gputree/kernels/rules``, in CUDA C++."""
