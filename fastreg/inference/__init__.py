"""From solved fits to p-values, intervals and tests. Nothing here knows of labels or frames.

Arrays are flat, with one row for each fit. What is undefined for a fit is NaN.
"""
