"""What to make of a trained run: scores, videos, meshes and web pages."""
