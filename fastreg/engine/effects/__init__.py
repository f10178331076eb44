"""Fixed effects: taking each level's means out of the sums, or out of the rows."""
