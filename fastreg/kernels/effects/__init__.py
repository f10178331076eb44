"""Kernels for fixed effects. A stratum is one level of one effect, within one group."""
