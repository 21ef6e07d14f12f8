"""3D Gaussian splatting (Kerbl et al., 2023). Read projection, tiles, blending, then method."""
