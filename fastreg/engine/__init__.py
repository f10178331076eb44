"""Running the kernels: describing columns to them, splitting the work across threads, holding the results."""
