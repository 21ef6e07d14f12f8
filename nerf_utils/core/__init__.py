"""What the lessons derive: cameras, the network, the renderer, chunks and gradients.

Start here. Read cameras.py, model.py and rendering.py, and then chunking.py and gradients.py.
"""
