"""Checks, evaluation and the sweep. Arrays in, findings out."""
