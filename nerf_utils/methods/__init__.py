"""A method is a field, together with a way to place samples on rays. The trainer takes any."""
