"""Projection and blending once more, as kernels for the CPU. Read the plain versions first."""
