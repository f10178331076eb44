"""Sums and ranks for the correlations of many columns at once."""
