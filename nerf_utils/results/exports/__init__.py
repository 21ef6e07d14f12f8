"""Videos, meshes and splat files. exporting.py chooses among them."""
