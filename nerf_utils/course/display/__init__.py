"""Figures, animations and progress, for notebooks and for the terminal."""
