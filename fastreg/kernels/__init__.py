"""Numba kernels: rows to states, merges and solves. They know arrays and integer codes only."""
