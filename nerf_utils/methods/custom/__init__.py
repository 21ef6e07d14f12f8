"""A field that the user has written."""
