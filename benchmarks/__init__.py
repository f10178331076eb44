"""fastreg beside statsmodels and the fastest peers, on simulated data. Run `python -m benchmarks`."""
