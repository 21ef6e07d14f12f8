"""What cameras and pictures say about where a scene is, and the space that holds it."""
