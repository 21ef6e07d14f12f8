"""The learner's own program, my_nerf.py, which the answers that pass add up to."""
