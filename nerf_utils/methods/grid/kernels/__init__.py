"""A training step's marching and lookups, compiled by Numba for a CPU. Start with calls.py."""
