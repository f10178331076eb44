"""Figures, drawn with matplotlib. Many points are shown as a density, with the outlying ones kept."""
