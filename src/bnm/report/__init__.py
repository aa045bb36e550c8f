"""A run's summary as text, JSON and HTML."""
