"""Text, pictures and mixed tables to vectors."""
