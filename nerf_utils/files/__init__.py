"""Finding, importing and writing files, in such a way that nothing of a user's is lost."""
