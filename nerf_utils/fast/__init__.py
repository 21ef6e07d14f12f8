"""The fast path: a factorised grid, sampled only where there is something to see."""
