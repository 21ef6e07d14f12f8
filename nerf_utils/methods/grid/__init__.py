"""A factorised grid (TensoRF, Chen et al., 2022), sampled only where there is something."""
