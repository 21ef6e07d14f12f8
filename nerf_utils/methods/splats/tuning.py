"""The constants of splat training. They were chosen on views kept back from training."""

from typing import NamedTuple


class Tuning(NamedTuple):
    # The start
    seeded: float = 0.6  # the share of the splats that live
    first_opacity: float = 0.2
    first_size: float = 0.5  # as a share of the gaps between the seeds

    # The pictures have half their width and height until this share of the budget is spent
    coarse_until: float = 0.3
    coarse_pixels: int = 2**17  # unless they have fewer pixels than this

    # When the splats are densified
    stages: int = 24  # each begins with a round of densification
    full_by: float = 0.4  # the share of the budget after which all live
    settled_by: float = 0.8  # and after which none is moved

    # How
    dead: float = 0.02  # a splat of less opacity is free to be moved
    by_size: float = 0.5  # the power of its size on a picture, in its priority
    most_split: float = 0.3  # the share of the living splats that may be split at once
    split_shift: float = 0.7  # of each half, in standard deviations along the longest axis
    split_length: float = 0.6  # the factor on that axis
    split_width: float = 0.9  # on the other two
    split_opacity: float = 0.7  # and on the opacity

    # The weights of the losses, beside 1 for the squared error
    l1_loss: float = 0.06
    ssim_loss: float = 0.02
    depth_loss: float = 6e-4  # in a capture
    opacity_loss: float = 2e-4

    # Splats times steps, on a laptop. It is a round figure and not a timing, so that the same
    # command makes the same model.
    splats_per_second: float = 5e6
    pixels_per_splat: int = 6  # in a step, at most
    # A capture's splats cover every pixel many times over, so more steps serve it better.
    pixels_per_splat_in_capture: int = 1
    splats_per_pixel: int = 2  # of a photo, at most


# Each parameter's learning rate, over `learning_rate`.
RATES = {
    "centers": 0.015,
    "scales": 3,
    "rotations": 2.5,
    "opacities": 8,
    "colors": 1.5,
    "harmonics": 0.2,
}
