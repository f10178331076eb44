"""`Fit` and what it hands over to: tables, text, predictions, plots and saved files."""
