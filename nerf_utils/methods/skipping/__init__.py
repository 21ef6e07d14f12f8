"""Skipping empty space, for any field: an occupancy grid, and packed samples."""
