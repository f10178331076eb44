"""From tiles to states, and merging states."""
