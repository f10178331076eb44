"""Kernels for fixed effects. A cell is one level of one effect, within one group."""
