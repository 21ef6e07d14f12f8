# nerf-utils sweep docs/sweep.yaml --out runs/sweep
scene: toy
preset: mlp-small
downscale: 4
steps: 500
seeds: [0, 1, 2]
vary:
  learning_rate: [1e-3, 1e-2, 3e-2]
