import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import nerf_utils as nu
from nerf_utils.results.scores.metrics import to_8_bit


def pair(seed, shape):
    random = np.random.default_rng(seed)
    truth = gaussian_filter(random.random(shape), random.uniform(0, 2))
    return (truth + random.normal(0, random.uniform(0.01, 0.3), shape)).clip(0, 1), truth


def reference_ssim(a, b, data_range=1):
    settings = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    channels = -1 if a.ndim == 3 else None
    return structural_similarity(a, b, data_range=data_range, channel_axis=channels, **settings)


def test_a_uniform_error_of_a_tenth_is_20_db():
    assert nu.psnr(np.full((4, 5, 3), 0.3), np.full((4, 5, 3), 0.4)) == pytest.approx(20)


@pytest.mark.parametrize("shape", [(11, 11, 3), (12, 57, 3), (64, 33, 3), (30, 20)])
@pytest.mark.parametrize("seed", range(3))
def test_both_agree_with_scikit_image(seed, shape):
    a, b = pair(seed, shape)
    assert nu.ssim(a, b) == pytest.approx(reference_ssim(a, b), abs=1e-9)
    a, b = to_8_bit(a), to_8_bit(b)
    assert nu.ssim(a, b) == pytest.approx(reference_ssim(a, b, 255), abs=1e-9)
    assert nu.psnr(a, b) == pytest.approx(peak_signal_noise_ratio(b, a))


@pytest.mark.parametrize("shape", [(1, 1, 3), (6, 40, 3), (20, 20, 3)])
def test_equal_images_are_perfect_at_any_size(shape):
    a, _ = pair(0, shape)
    assert nu.psnr(a, a) == np.inf
    assert nu.ssim(a, a) == pytest.approx(1)


@pytest.mark.parametrize("metric", [nu.psnr, nu.ssim])
def test_masked_pixels_neither_help_nor_hurt(metric):
    a, b = pair(1, (60, 60, 3))
    mask = np.random.default_rng(0).random((60, 60)) < 0.9
    mask[:, :30] = False
    spoiled, perfect = (np.where(mask[..., None], a, other) for other in (1 - b, b))
    assert metric(spoiled, b, mask) == metric(perfect, b, mask)
    assert metric(perfect, b, mask) == pytest.approx(metric(a[:, 30:], b[:, 30:]), rel=0.1)


@pytest.mark.parametrize("metric", [nu.psnr, nu.ssim])
def test_shapes_never_broadcast(metric):
    with pytest.raises(nu.NerfError, match="one shape"):
        metric(np.zeros((12, 12, 3)), np.zeros((12, 12, 1)))
    with pytest.raises(nu.NerfError, match="mask"):
        metric(np.zeros((12, 12, 3)), np.zeros((12, 12, 3)), np.zeros((12, 12), bool))


def test_8_bit_rounds_and_clips():
    assert to_8_bit(np.array([-1, 0.4 / 255, 0.6 / 255, 0.999, 2])).tolist() == [0, 0, 1, 255, 255]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16, np.int32, np.int64])
def test_integers_of_any_type_run_from_0_to_255(dtype):
    truth = np.random.default_rng(0).integers(0, 255, (12, 12, 3))
    a, b = truth.astype(dtype), (truth + 1).astype(dtype)
    assert nu.psnr(a, b) == pytest.approx(20 * np.log10(255))
    assert nu.ssim(a, b) == pytest.approx(nu.ssim(truth / 255, (truth + 1) / 255))


@pytest.mark.parametrize("score", [nu.psnr, nu.ssim])
@pytest.mark.parametrize(
    "scale", [lambda x: 255 * x, lambda x: 2 * x - 1, lambda x: (999 * x).astype(int)]
)
def test_a_picture_on_another_scale_is_refused(score, scale):
    a, b = scale(np.random.default_rng(0).uniform(size=(2, 12, 12, 3)))
    with pytest.raises(nu.NerfError, match=r"from 0 to 1|-1 to 1"):
        score(a, b)
