"""From photos or a video to a scene, and a verdict on how they were taken."""
