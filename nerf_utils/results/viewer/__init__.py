"""The web page, and a trained model packed into textures for its shaders."""
