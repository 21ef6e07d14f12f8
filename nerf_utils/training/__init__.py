"""Training: settings, optimizers, the step and the loop around it."""
