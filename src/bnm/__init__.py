"""BNM labels many rows from a few labels, and says which of the new labels can be trusted."""

__version__ = "0.1.0"
