"""The run folder: what training stores, and the trained model that comes out of it."""
