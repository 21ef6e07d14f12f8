"""The table of test scores. test_sweep_table.py makes one from real runs."""

import numpy as np

from nerf_utils.course.sweeps.paper_table import Entry, as_latex, as_rows, draw_renders
from nerf_utils.course.sweeps.running import Outcome

PICTURES = np.zeros((4, 4, 3), np.uint8), np.full((4, 4, 3), 9, np.uint8)


def runs(*scores):
    figures = [{"test_psnr": psnr, "test_ssim": psnr / 100} for psnr in scores]
    return [Outcome("finished", each, pictures=PICTURES) for each in figures]


ENTRIES = [
    Entry("toy", "a_b=50%", 3, runs(20, 22, 24)),
    Entry("room", "a_b=50%", 3, runs(30)),
    Entry("toy", r"[\input{x}$", 3, []),
    Entry("room", r"[\input{x}$", 3, runs(10, 10)),
]


def test_a_row_has_the_mean_and_the_deviation_of_the_seeds_that_finished():
    header, *rows = as_rows(ENTRIES)
    assert header[3:] == ["test_psnr_mean", "test_psnr_std", "test_ssim_mean", "test_ssim_std"]
    assert [row[2:] for row in rows[:3]] == [
        [3, 22, 2, 0.22, 0.02],
        [1, 30, "", 0.3, ""],
        [0, "", "", "", ""],
    ]


def test_in_latex_scenes_lie_side_by_side_and_text_stays_text():
    first, second = as_latex(ENTRIES).splitlines()[5:7]
    assert first == (
        r"{a\_b=50\%} & $22.00 \pm 2.00$ & $0.220 \pm 0.020$ "
        r"& $30.00$ (1 of 3) & $0.300$ (1 of 3) \\"
    )
    assert second.startswith(
        r"{[\textbackslash{}input\{x\}\$} & -- & -- & $10.00 \pm 0.00$ (2 of 3)"
    )


def test_lpips_has_a_column_only_if_it_was_scored_and_lower_is_better():
    figures = {"test_psnr": 20, "test_ssim": 0.5, "test_lpips": 0.25}
    entries = [Entry("toy", "a", 1, [Outcome("finished", figures)])]
    assert as_rows(entries)[1][-2:] == [0.25, ""]
    assert r"LPIPS $\downarrow$" in as_latex(entries) and "LPIPS" not in as_latex(ENTRIES)


def test_each_scenes_renders_follow_its_truth():
    shown = [
        (ax.get_title()[:5], ax.images[0].get_array().max())
        for ax in draw_renders(ENTRIES).axes
        if ax.images
    ]
    assert shown == [("toy: ", 0), ("a_b=5", 9), ("room:", 0), ("a_b=5", 9), ("[\\inp", 9)]
