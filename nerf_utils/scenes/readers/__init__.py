"""One reader for each format. Each converts to our conventions, and nothing else does."""
