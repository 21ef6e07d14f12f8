"""What a sweep can vary, and the table that it writes. Here trials train in this process."""

import csv
from types import SimpleNamespace

import pytest
import tiny
import yaml

import nerf_utils as nu
from nerf_utils.cli import main
from nerf_utils.course.lessons import read_notebook, source, tags
from nerf_utils.course.parameters import names_given, settings_in
from nerf_utils.course.sweeps import running
from nerf_utils.course.sweeps.planning import plan
from nerf_utils.files.storage import write_table
from nerf_utils.results.scores import perceptual

MINE = """
import flax.linen as nn


class Mine(nn.Module):
    width: int = 4
    act: str = "tanh"

    @nn.compact
    def __call__(self, points, directions):
        raw = nn.Dense(4)(getattr(nn, self.act)(nn.Dense(self.width)(points)))
        return nn.softplus(raw[:, 3]), nn.sigmoid(raw[:, :3])


def solid(batch):
    return batch.opacity
"""
SCENES = [str(tiny.TESTS / "fixtures/format1" / name) for name in ("scene", "scene-surround")]
SHARED = {"preset": "mlp-small", "steps": 6, "rays_per_step": 32, "samples": 4, "seeds": [7]}
SHARED |= {"warmup_steps": 0, "scene": SCENES[0]}
OWN = {"model": "mine.py:Mine", "losses": "mine.py:solid"}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(MINE)

    def write(vary, **more):
        shared = {name: value for name, value in (SHARED | more).items() if name not in vary}
        (tmp_path / "sweep.yaml").write_text(yaml.dump(shared | {"vary": vary}, sort_keys=False))
        return tmp_path / "sweep.yaml"

    return write


def table(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_scene_a_weight_and_attributes_vary_in_words_that_lesson_7_takes(write, tmp_path):
    vary = {"scene": SCENES, "loss_weights.solid": [0, "1e-2"], "model.width": [3]}
    file = write(vary, **OWN, **{"model.act": "relu", "loss_weights": {"color": 2}})
    trials = plan(file, tmp_path)
    assert len({trial.folder for trial in trials}) == 4
    assert [(t.parameters["scene"], settings_in(t.parameters)["loss_weights"]) for t in trials] == [
        (scene, {"color": 2, "solid": weight}) for scene in SCENES for weight in (0, 0.01)
    ]
    assert {t.parameters["model"] for t in trials} == {"mine.py:Mine(act='relu', width=3)"}
    cells = read_notebook(tiny.TESTS.parent / "notebooks" / running.LESSON)["cells"]
    known = names_given([source(cell) for cell in cells if "parameters" in tags(cell)])
    assert trials[0].parameters.keys() <= set(known)


@pytest.mark.parametrize("name", OWN)
@pytest.mark.parametrize("nothing", [None, "None"])
def test_a_baseline_may_go_without(name, nothing, write, tmp_path):
    trials = plan(write({name: [nothing, OWN[name]]}), tmp_path)
    assert [trial.parameters[name] for trial in trials] == [None, OWN[name]]


@pytest.mark.slow
def test_each_run_has_a_row_and_test_scores_are_optional_and_never_rank(
    write, tmp_path, monkeypatch
):
    def execute(trial):
        scene, model, losses = (trial.parameters[name] for name in ("scene", "model", "losses"))
        run = nu.train(scene, trial.config, trial.folder, model, losses=losses)
        nu.evaluate(run, split="val", save=True)
        return running.outcome_of(trial)

    def sweep(**more):
        vary = {"scene": SCENES, "model.width": [3], "loss_weights.solid": [0, 9]}
        assert main(["sweep", str(write(vary, **OWN, **more)), "--out", "out"]) == 0
        return table("out/runs.csv"), table("out/ranking.csv")

    pytest.importorskip("papermill")
    monkeypatch.setattr(running, "execute", execute)
    monkeypatch.setattr(running, "evaluate", lambda *_: pytest.fail("it looked at test views"))
    rows, ranking = sweep()
    columns = "scene model.width loss_weights.solid seed psnr ssim seconds parameters state folder"
    assert list(rows[0]) == columns.split()
    assert [list(row.values())[:4] for row in rows] == [
        [scene, "3", weight, "7"] for scene in SCENES for weight in "09"
    ]
    assert {row["parameters"] for row in rows} == {str((3 + 1) * 3 + (3 + 1) * 4)}
    run = nu.load_run(tmp_path / "out" / rows[-1]["folder"], "mine.py:Mine(width=3)")
    scores = nu.evaluate(run, split="val")
    found = [float(rows[-1][name]) for name in ("psnr", "ssim", "seconds")]
    assert found == pytest.approx([scores.psnr, scores.ssim, run.seconds], abs=1e-4)
    means = {
        f"model.width=3, loss_weights.solid={first['loss_weights.solid']}": pytest.approx(
            (float(first["psnr"]) + float(second["psnr"])) / 2, abs=0.006
        )
        for first, second in (rows[0::2], rows[1::2])
    }
    assert {row["Settings"]: float(row["Mean (dB)"]) for row in ranking} == means

    def upside_down(run, scene, lpips):
        [row] = [row for row in rows if row["folder"] == run.path.name]
        scores = {"psnr": 99 - float(row["psnr"]), "ssim": 0.5, "lpips": 0.25 if lpips else None}
        return SimpleNamespace(**scores, views=scene.test)

    monkeypatch.setattr(running, "execute", lambda _: pytest.fail("it trained again"))
    monkeypatch.setattr(running, "evaluate", upside_down)
    with_test, same_ranking = sweep(test_scores=True)
    assert same_ranking == ranking
    for old, new in zip(rows, with_test, strict=True):
        assert float(new.pop("test_psnr")) == pytest.approx(99 - float(old["psnr"]))
        assert new == old | {"test_ssim": "0.5"}
    means = [float(row["test_psnr_mean"]) for row in table("out/results.csv")]
    assert means == pytest.approx([99 - float(row["psnr"]) for row in rows])
    assert {file.suffix for file in tmp_path.glob("out/results.*")} == {".csv", ".tex", ".png"}

    monkeypatch.setattr(perceptual, "load_network", lambda weights: [])
    assert {row["test_lpips"] for row in sweep(lpips=True)[0]} == {"0.25"}


def test_text_that_looks_like_a_formula_stays_text_and_numbers_stay_numbers(tmp_path):
    formulas, plain = ["=1+1", "+a", "-a", "@a", " =a", "-1+1"], ["a=1", "-", "-0.5", "-1e-3"]
    write_table(tmp_path / "table.csv", [[cell] for cell in ("name", *formulas, *plain)])
    found = [row["name"] for row in table(tmp_path / "table.csv")]
    assert found == [f"'{cell}" for cell in formulas] + plain
