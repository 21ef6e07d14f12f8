"""A field or a method that the user has written: loading it, checking it, and sampling it."""
