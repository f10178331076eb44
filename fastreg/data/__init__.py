"""Whatever users hand over, as a `Source`: named columns in chunks that can be read again.

Missing values, time zones, row labels and group labels are settled here. Nothing here knows of formulas.
"""
