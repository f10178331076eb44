"""Reading the input where it lies: columns into tiles, keys into group codes, and checksums."""
