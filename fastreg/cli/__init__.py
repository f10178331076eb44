"""The `fastreg` command."""
