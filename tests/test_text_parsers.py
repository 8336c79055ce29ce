"""Any text gives a valid result or a message. Other parsers are tested so with their layers."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gmapkit.data.facescape import list_facescape
from gmapkit.errors import InputError
from gmapkit.mesh.alignment import IDENTITY
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.registration import read_landmarks
from gmapkit.models.translation.mask import Mask
from gmapkit.models.translation.placement import Placement

pytestmark = pytest.mark.filterwarnings("error")
PIECES = [*'0123,;. \t\n\r"-#[\0²', "1e400", "nan", "9" * 5000, "m", "1,2,3,4\n"]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parsers")
    (folder / "1" / "models_reg").mkdir(parents=True)
    (folder / "1" / "models_reg" / "1_neutral.obj").touch()
    return folder


@given(texts)
@settings(max_examples=200)
def test_masks(folder, text):
    (folder / "mask.txt").write_text(text)
    with suppress(InputError):
        mesh = Mesh(np.eye(3), [[0, 1, 2]])
        placement = Placement(mesh, mesh.vertices, IDENTITY, None, mesh.faces)
        weights = Mask(folder / "mask.txt").on_mesh(placement)
        assert weights.shape == (3,)
        assert 0 <= weights.min() <= weights.max() <= 1


@given(texts)
@settings(max_examples=200)
def test_scan_landmarks(folder, text):
    (folder / "marks.csv").write_text(f"vertex,x,y,z\n7,1,2,3\n{text}")
    with suppress(InputError):
        vertices, points = read_landmarks(folder / "marks.csv")
        assert vertices[0] == 7
        assert points.shape == (len(vertices), 3)
        assert np.isfinite(points).all()


@given(texts)
@settings(max_examples=200)
def test_facescape_info_lists(folder, text):
    (folder / "info_list_v2.txt").write_text(f"{text}\n1 f 30\n")
    columns = list_facescape(folder).columns
    assert (columns["gender"], columns["age"]) == (["female"], ["30"])
