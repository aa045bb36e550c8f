"""Tables, labels, run folders and saved models."""
