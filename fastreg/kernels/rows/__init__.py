"""Applying solved fits to rows."""
