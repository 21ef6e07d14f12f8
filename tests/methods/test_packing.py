"""Packing, against loops that do the obvious thing."""

import jax
import numpy as np
import pytest

from nerf_utils.methods.skipping.marching import FAINTEST, SEGMENT, chances_of
from nerf_utils.methods.skipping.packing import BLOCK, ROW, coarsely, in_front, pack, unpacked

ROWS, COLUMNS, BLOCKS, BUDGET = 5, 64, 2, 40
packed = jax.jit(lambda chances, offset: pack(chances, BLOCKS, BUDGET, offset))


@pytest.mark.parametrize("share", [0, 0.05, 0.25, 0.6, 1])
def test_each_block_keeps_its_first_entries_in_order_and_reports_the_rest(share):
    wanted = np.random.default_rng(0).random((ROWS, COLUMNS)) < share
    found = jax.device_get(packed(wanted.astype("float32"), np.zeros(BLOCKS, "float32")))
    for block, columns in enumerate(np.split(np.arange(COLUMNS), BLOCKS)):
        entries = [(row, column) for column in columns for row in np.flatnonzero(wanted[:, column])]
        slots = np.arange(BUDGET) + block * BUDGET
        kept = slots[found.filled[slots]]
        assert list(zip(found.row[kept], found.column[kept], strict=True)) == entries[:BUDGET]
        assert (found.whole[columns] == (wanted[:, columns].sum(axis=0).cumsum() <= BUDGET)).all()
    assert (np.diff(found.column) >= 0).all()  # spare slots too, as `in_front` needs


def test_over_all_offsets_an_entry_is_kept_exactly_as_often_as_its_chance():
    chances = np.random.default_rng(1).integers(0, 9, (ROWS, COLUMNS)) ** 2 // 8 / np.float32(32)
    chances[0, :4], times = 1, np.zeros((ROWS, COLUMNS))
    for offset in np.arange(32) / 32:
        found = jax.device_get(
            packed(chances.astype("float32"), np.full(BLOCKS, offset, "float32"))
        )
        assert found.whole.all()
        np.add.at(times, (found.row[found.filled], found.column[found.filled]), 1)
    np.testing.assert_array_equal(times / 32, chances)


def test_only_the_same_ray_counts_as_in_front():
    random = np.random.default_rng(2)
    ray = np.sort([random.integers(0, BLOCK, 4096) + block * BLOCK for block in (0, 1)], axis=None)
    values = 8 * random.random(len(ray), "float32")
    expected = [values[:at][ray[:at] == ray[at]].sum() for at in range(len(ray))]
    np.testing.assert_allclose(
        jax.jit(in_front, static_argnums=2)(values, ray, 2), expected, atol=1e-3
    )


@pytest.mark.parametrize("seed", range(4))
def test_chances_fill_the_budget_and_never_overflow_it(seed):
    worth = np.random.default_rng(seed).random((SEGMENT, 2, 512), "float32") ** (2 + 2 * seed)
    worth[:, 1] *= FAINTEST / 100  # a block with nothing to see is left nearly empty
    chances = np.reshape(chances_of(worth.reshape(SEGMENT, -1), 2, 800), worth.shape)
    assert 0.9 * 800 < chances[:, 0].sum() <= 800
    assert (np.diff(chances[:, 0].ravel()[worth[:, 0].argsort(axis=None)]) >= 0).all()
    np.testing.assert_allclose(chances[:, 1], coarsely(worth[:, 1] / FAINTEST), atol=1e-3)


def test_unpacking_gives_each_ray_its_own_samples_in_a_row():
    random, counts = np.random.default_rng(3), [3, 0, ROW, ROW + 9, 1, 0]
    ray, nearest = np.repeat(np.arange(len(counts)), counts), random.random(len(counts))
    weights = random.random(len(ray)) * (random.random(len(ray)) > 0.2)
    distances = 1 + random.random(len(ray)).cumsum()
    # Spare slots belong to the last ray, and have no weight and any distance.
    slots = np.r_[weights, 0, 0], np.r_[distances, 99, 0], np.r_[ray, 5, 5]
    found = jax.jit(unpacked)(*slots, nearest)

    rows, places = np.zeros((len(counts), ROW)), np.tile(nearest[:, None], ROW)
    for each in range(len(counts)):
        for at, slot in enumerate(np.flatnonzero(ray == each)):
            if weights[slot]:
                rows[each, min(at, ROW - 1)] += weights[slot]
                places[each, min(at, ROW - 1) :] = distances[slot]
    np.testing.assert_allclose(found, (rows, places), rtol=1e-6)
