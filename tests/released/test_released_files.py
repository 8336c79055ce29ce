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

each_recipe = pytest.mark.parametrize("recipe", ["residual", "paper"])


class Release:
    def __init__(self, version):
        self.version, self.folder = version, Path(__file__).with_name(f"format-{version}")
        self.recorded = dict(np.load(self.folder / "recorded.npz"))

    def file(self, name):
        return self.folder / f"{name}.safetensors"

    def check_faces(self, model, name, tolerance=2e-3):
        faces = results(model, self.recorded["faces"])
        np.testing.assert_allclose(faces, self.recorded[name], atol=tolerance)


@pytest.fixture(params=[1, 2])
def release(request):
    return Release(request.param)


def test_a_map_rasterizes_and_samples_as_it_did(release):
    gmap, recorded = gmapkit.GeometricMap.load(release.folder / "toy.gmap"), release.recorded
    image = gmap.rasterize(torch.tensor(recorded["faces"]).float())
    np.testing.assert_allclose(image, recorded["image"], atol=1e-4)
    np.testing.assert_allclose(gmap.sample(image), recorded["sampled"], atol=1e-4)


@each_recipe
def test_a_model_gives_the_same_faces_also_when_saved_again(release, recipe, tmp_path):
    model = gmapkit.load_model(release.file(f"{recipe}-model"))
    release.check_faces(model, f"{recipe}-model")
    if release.version == 1:
        assert len(model.training_digests) == 27
        assert model.estimate(release.recorded["faces"][0])["expression"].confidence is None
    model.save(tmp_path / "again")
    release.check_faces(gmapkit.load_model(tmp_path / "again"), f"{recipe}-model")


def test_an_earlier_network_still_does_its_share(tmp_path):
    release = Release(2)
    gmapkit.load_model(release.file("network-model")).save(tmp_path / "again")
    model = gmapkit.load_model(tmp_path / "again")
    release.check_faces(model, "network-model")
    model.editor.use_network = False
    with pytest.raises(AssertionError):
        release.check_faces(model, "network-model", tolerance=0.1)


@each_recipe
def test_a_checkpoint_gives_the_same_faces_and_resumes(release, recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(monitor, "PICTURE_SIZE", 16)
    stored = release.file(f"{recipe}-checkpoint")
    release.check_faces(Checkpoint.load(stored).model(), f"{recipe}-checkpoint")

    parts = (release.recorded[name] for name in ("vertices", "labels", "subjects"))
    data, run, messages = write_dataset(tmp_path / "data", *parts), tmp_path / "run", []
    (run / "checkpoints").mkdir(parents=True)
    shutil.copy(stored, run / "checkpoints" / "step-000000003.safetensors")
    options = {"recipe": recipe, "gmap": release.folder / "toy.gmap", "report": messages.append}
    model = gmapkit.train(data, run, **options, **TRAINING)
    assert "Resuming at step 3" in "".join(messages)
    for each in (model, gmapkit.load_model(run)):
        release.check_faces(each, f"{recipe}-model", tolerance=0.1)
