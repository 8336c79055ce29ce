"""The manual's recipe, used from outside the package."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from support.toy_faces import toy_map, write_toy_dataset

import gmapkit
from gmapkit.models import editor
from gmapkit.plugins import import_own
from gmapkit.training import monitor
from gmapkit_cli.main import main

MANUAL = Path(__file__).parents[2] / "docs" / "research.md"


def forget_the_module():
    sys.modules.pop("offsets", None)
    editor._own_classes.pop("offset-maps", None)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.setattr(monitor, "PICTURE_SIZE", 16)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.chdir(tmp_path)
    Path("offsets.py").write_text(re.search(r"```py\n(.*?)```", MANUAL.read_text(), re.S)[1])
    write_toy_dataset(tmp_path / "data")
    toy_map().save("toy.gmap")
    yield
    forget_the_module()


def run(command):
    forget_the_module()
    return CliRunner().invoke(main, command.split(), catch_exceptions=False)


def test_it_trains_resumes_translates_and_evaluates(monkeypatch):
    train = "train data --map toy.gmap --recipe offsets.py:OffsetRecipe --steps 60 --device cpu -o "
    assert run(train + "unbroken").exit_code == 0
    recipe = import_own("offsets.py").OffsetRecipe
    step = recipe.step

    def interrupted(self, info):
        if info.index == 20:
            os.kill(os.getpid(), signal.SIGINT)
        return step(self, info)

    monkeypatch.setattr(recipe, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gmapkit.train("data", "run", recipe=recipe, gmap="toy.gmap", steps=60, device="cpu")
    assert "Resuming at step 21" in run(train + "run").stderr
    assert len({Path(name, "model.safetensors").read_bytes() for name in ("run", "unbroken")}) == 1

    translate = "translate data/0_neutral.ply --model run --to expression=smile -o smile.ply"
    assert "--import" in run(translate).stderr
    assert "offsets" not in sys.modules
    assert run(f"--import offsets.py {translate}").exit_code == 0
    result, truth, start = (
        gmapkit.read_mesh(name).vertices
        for name in ("smile.ply", "data/0_smile.ply", "data/0_neutral.ply")
    )
    assert np.linalg.norm(result - truth) < 0.6 * np.linalg.norm(start - truth)

    scores = json.loads(run("--import offsets.py evaluate data --model run --json").stdout)
    errors = {
        name: each.get("vertex_mean_mm") for name, each in scores["overall"]["methods"].items()
    }
    assert errors["model"] < errors["unchanged"]


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ("mine", "is not a recipe"),
        ("offsets.py:OffsetMaps", "is not a recipe"),
        ("missing.py:Mine", "no file missing.py"),
        ("no_such_module:Mine", "Cannot import"),
        ("gmapkit:Recipe", "lacks fit, start, step, validate"),
    ],
)
def test_what_is_no_recipe_is_named(recipe, cause):
    assert cause in run(f"train data -o run --recipe {recipe}").stderr


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('kind = "offset-maps"', 'kind = "residual"', "a kind of its own"),
        ("schema, unit_mm=unit_mm)", "schema)", "does not rebuild it"),
    ],
)
def test_an_editor_that_its_file_would_not_rebuild_is_refused_before_training(old, new, cause):
    Path("offsets.py").write_text(Path("offsets.py").read_text().replace(old, new))
    result = run("train data -o run --map toy.gmap --recipe offsets.py:OffsetRecipe")
    assert cause in result.stderr
