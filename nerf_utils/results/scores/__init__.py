"""How well a run reproduces a scene's pictures."""
