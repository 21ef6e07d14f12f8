"""The capstone's photos, and the counting of an entry's queries."""

import csv

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from course.test_grading import has_bubblewrap

import nerf_utils as nu
from nerf_utils import course
from nerf_utils.cli import main
from nerf_utils.course import capstone
from nerf_utils.course.lessons import lesson_files
from nerf_utils.course.marking import capstone_scorer

POINTS = jnp.ones((5, 7, 3))


def field(params, points, directions):
    return params * points[..., 0], params * points


def total(query, params, points=POINTS):
    return query(params, points, points)[1].var()


@pytest.mark.parametrize(
    ("program", "calls"),
    [
        (total, 1),
        (lambda q, p: total(q, p) + jax.jit(lambda p: total(q, p))(p), 2),
        (lambda q, p: jax.grad(lambda p: total(q, p, p * POINTS))(p), 1),
        (lambda q, p: jax.grad(jax.checkpoint(lambda p: total(q, p) ** 2))(p), 1),
        (lambda q, p: jax.vmap(lambda p: total(q, p))(p * jnp.ones(4)), 4),
        (
            lambda q, p: jax.grad(
                lambda p: jax.lax.map(lambda x: total(q, p, x), jnp.stack([POINTS] * 3)).sum()
            )(p),
            3,
        ),
        (lambda q, p: jax.lax.fori_loop(0, 6, lambda _, p: total(q, p), p), 6),
        (
            lambda q, p: jax.lax.cond(
                p > 0, lambda: total(q, p), lambda: total(q, p) + total(q, p)
            ),
            2,
        ),
    ],
)
def test_queries_are_counted_through_every_transform(program, calls):
    traced = jax.make_jaxpr(lambda params: program(capstone_scorer.counted(field), params))(1.0)
    assert capstone_scorer.queries_in(traced) == 35 * calls


@pytest.fixture
def grey(tmp_path, monkeypatch):
    """Photos that are all of one grey, beside the notebook."""
    poses = np.tile(np.eye(4), (2, 1, 1))
    views = capstone.Views(np.full((2, 4, 6, 3), 0.4), poses, 5.0, np.ones(3))
    (tmp_path / capstone.FILE).write_bytes(capstone.packed(views, views))
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", plt.close)


def entry(queries=2_000_000, gain=0.05, per_ray=1):
    def step(state, key, progress, field, views):
        return state + gain + 0 * field(state, *[jnp.ones((queries, 3))] * 2)[0][0]

    def render(state, field, origins, directions, background):
        return field(state, *[jnp.ones((len(origins), per_ray, 3))] * 2)[1][:, 0]

    return field, lambda key, views: jnp.float32(0.1), step, render


def test_the_budget_sets_the_steps_and_only_a_changed_entry_trains_again(grey, capsys):
    assert course.score_entry(*entry()) == pytest.approx(-20 * np.log10(0.2))  # 0.1 + 10 x 0.05
    assert "10 steps of 2,000,000" in capsys.readouterr().out
    course.score_entry(*entry())
    assert not capsys.readouterr().out
    trial = course.score_entry(*entry(), budget=4_000_000)
    assert trial.state == pytest.approx(0.2) and trial.renders.shape == (2, 4, 6, 3)
    assert course.score_entry(*entry(gain=0.07)) == pytest.approx(-20 * np.log10(0.4))


def test_an_entry_that_breaks_the_rules_is_told_which(grey):
    _, start, step, render = entry()

    def endless(state, key, progress, field, views):
        return jax.lax.while_loop(lambda s: s < 1, lambda s: total(field, s), state)

    for message, functions in {
        "`step` never calls": (field, start, lambda state, *_: state, render),
        "makes 20,000,001": entry(queries=20_000_001),
        "a ray, and makes 257": entry(per_ray=257),
        "same parts and shapes": (field, start, lambda *given: (step(*given),), render),
        "only arrays": (field, lambda *_: [jnp.sin], step, render),
        "while loop": (field, start, endless, render),
        "one density": (lambda params, points, _: (params, points), start, step, render),
        "three numbers for each ray": (field, start, step, lambda *given: render(*given)[:, 0]),
        "diverge": entry(gain=np.nan),
    }.items():
        with pytest.raises(nu.NerfError, match=message):
            course.score_entry(*functions)


def test_it_offers_no_solutions(capsys):
    course.check("14.2", lambda origins, directions: (origins[:, 0], origins[:, 0]))
    said = capsys.readouterr().out
    assert said.startswith("✗") and "solution" not in said
    with pytest.raises(nu.NerfError, match="assignment"):
        course.solution("14.2")


@pytest.mark.slow
def test_a_teachers_scene_is_handed_out_without_its_test_views(tmp_path, monkeypatch):
    assert main(["course", str(tmp_path), "--student", "--scene", "toy"]) == 0
    monkeypatch.chdir(tmp_path)
    train, val = course.capstone_views()
    toy = nu.load_scene("toy", downscale=2)
    assert nu.psnr(train.images[3], toy.train[3].rgb(toy.background)) > 45
    assert train.focal == pytest.approx(toy.train[3].camera.focal[0])
    np.testing.assert_allclose(val.poses, toy.bounds.poses(v.camera for v in toy.val), atol=0.05)
    with np.load(capstone.FILE) as file:
        assert sum(len(array) for array in file.values() if array.ndim == 4) == len(
            toy.train
        ) + len(toy.val)


@pytest.mark.long
def test_our_entry_gets_full_marks_on_the_test_views_and_a_blank_gets_none(tmp_path):
    trust = ["--trust"] * (not has_bubblewrap())
    master = lesson_files()[14]
    assert main(["course", str(tmp_path), "--student", "--master", str(master)]) == 0
    (tmp_path / "ours.ipynb").write_bytes(master.read_bytes())
    assert (
        main(["grade", str(tmp_path), f"--out={tmp_path / 'a.csv'}", "--timeout=1800", *trust]) == 0
    )
    blank, ours = csv.DictReader((tmp_path / "a.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (blank["total"], blank["PSNR"], ours["total"], ours["why"]) == ("0", "", "12", "")
    assert (ours["ablation (out of 3)"], ours["out of"]) == ("", "20")
