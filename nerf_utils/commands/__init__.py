"""One module for each command. They import JAX only when they run, so that `--help` is instant."""
