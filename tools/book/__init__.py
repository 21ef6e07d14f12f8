"""The parts of the website, which tools/book.py puts together."""
