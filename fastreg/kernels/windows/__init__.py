"""Fits for windows of rows, with nothing ever subtracted."""
