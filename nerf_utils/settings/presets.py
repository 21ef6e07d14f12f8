"""The presets' values. What they leave at None is chosen for the scene, by the method."""

from typing import Any

GRID = {
    "field": "grid",
    "depth": 2,
    "width": 64,
    "octaves": 2,
    "samples": None,
    "fine_samples": 6,
    "focus": 0.75,
    "learning_rate": 0.012,
    "grid_learning_rate": 0.06,
    "beta2": 0.99,
    "eps": 1e-12,
    "decay": "cosine",
    "final_rate": 0.03,
}
PRESETS: dict[str, dict[str, Any]] = {
    "quick": GRID | {"seconds": 60},
    "quality": GRID | {"seconds": 600},
    "mlp-small": {
        "seconds": 120,
        "depth": 4,
        "width": 64,
        "samples": 32,
        "rays_per_step": 256,
        "learning_rate": 1e-2,
        "warmup_steps": 100,
        "decay": "cosine",
        "final_rate": 0.02,
    },
    "mlp": {
        "steps": 20_000,
        "rays_per_step": 1024,
        "learning_rate": 1e-3,
        "warmup_steps": 200,
        "final_rate": 0.05,
    },
    "nerf": {
        "steps": 200_000,
        "field": "nerf",
        "octaves": 10,
        "rays_per_step": 4096,
        "warmup_steps": 500,
        "final_rate": 0.1,
    },
    "splats": {
        "seconds": 60,
        "field": "splats",
        "point_depth": 0,
        "learning_rate": 0.02,
        "beta1": 0.8,
        "beta2": 0.99,
        "eps": 1e-15,
        "decay": "cosine",
        "final_rate": 0.02,
    },
}
