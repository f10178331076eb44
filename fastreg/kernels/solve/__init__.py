"""From states to estimates, and the two routes that sum and solve in one call."""
