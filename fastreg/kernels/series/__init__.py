"""Scans along series, with a fit after every row. Each lane follows its own piece of a series."""
