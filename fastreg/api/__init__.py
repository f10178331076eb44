"""The public functions. Each takes the user's input to the engine, and wraps what comes back."""
