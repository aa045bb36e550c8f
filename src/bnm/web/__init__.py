"""The labelling page: a local server, and what it asks of the thing being labelled."""
