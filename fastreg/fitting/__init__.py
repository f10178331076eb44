"""The passes of a model over a source: for its sums, for robust errors, and again for results by row."""
