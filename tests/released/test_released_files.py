"""Files that a release wrote open, and give what they gave then."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support.released_data import TRAINING, results, write_dataset

import gmapkit
from gmapkit.training import monitor
from gmapkit.training.checkpoint import Checkpoint

FILES = Path(__file__).with_name("format-1")
RECORDED = dict(np.load(FILES / "recorded.npz"))
each_recipe = pytest.mark.parametrize("recipe", ["residual", "paper"])


def check_faces(model, name):
    np.testing.assert_allclose(results(model, RECORDED["faces"]), RECORDED[name], atol=2e-3)


def test_a_map_rasterizes_and_samples_as_it_did():
    gmap = gmapkit.GeometricMap.load(FILES / "toy.gmap")
    image = gmap.rasterize(torch.tensor(RECORDED["faces"]).float())
    np.testing.assert_allclose(image, RECORDED["image"], atol=1e-4)
    np.testing.assert_allclose(gmap.sample(image), RECORDED["sampled"], atol=1e-4)


@each_recipe
def test_a_model_gives_the_same_faces_also_when_saved_again(recipe, tmp_path):
    model = gmapkit.load_model(FILES / f"{recipe}-model.safetensors")
    check_faces(model, f"{recipe}-model")
    assert len(model.training_digests) == 27
    assert model.estimate(RECORDED["faces"][0])["expression"].confidence is None
    model.save(tmp_path / "again")
    check_faces(gmapkit.load_model(tmp_path / "again"), f"{recipe}-model")


@each_recipe
def test_a_checkpoint_gives_the_same_faces_and_resumes(recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(monitor, "PICTURE_SIZE", 16)
    stored = FILES / f"{recipe}-checkpoint.safetensors"
    check_faces(Checkpoint.load(stored).model(), f"{recipe}-checkpoint")

    parts = (RECORDED[name] for name in ("vertices", "labels", "subjects"))
    data, run, messages = write_dataset(tmp_path / "data", *parts), tmp_path / "run", []
    (run / "checkpoints").mkdir(parents=True)
    shutil.copy(stored, run / "checkpoints" / "step-000000003.safetensors")
    options = {"recipe": recipe, "gmap": FILES / "toy.gmap", "report": messages.append}
    model = gmapkit.train(data, run, **options, **TRAINING)
    assert "Resuming at step 3" in "".join(messages)
    finished = results(model, RECORDED["faces"])
    np.testing.assert_allclose(finished, RECORDED[f"{recipe}-model"], atol=0.1)
