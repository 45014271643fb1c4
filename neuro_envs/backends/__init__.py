"""Compiling rules and running kernels, on the CPU and on CUDA. All use of Numba's private parts is here."""
