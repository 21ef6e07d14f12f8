"""Marking a class's notebooks. Start with grading.py."""
