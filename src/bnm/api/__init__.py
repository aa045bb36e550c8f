"""The public functions: validate, encode once, call the core."""
