import numpy as np
import pytest
from scipy.spatial.distance import pdist
from support.toy_head import toy_head

from gmapkit.mesh.face.extension import DECAY_MM, REACH_MM, Extension


@pytest.fixture(scope="module")
def moves():
    """How the toy head moves in a smile, an open mouth and a blink, and when it shifts."""
    toy = toy_head()
    count = len(toy.face.vertices)
    offsets = np.full((4, len(toy.head.vertices), 3), np.nan)
    offsets[:3, :count], offsets[3, :count] = toy.offsets[1:4], (1, 2, 3)
    known = np.arange(len(toy.head.vertices)) < count
    moved = Extension(toy.head.vertices, toy.head.faces, known).apply(offsets)
    assert np.array_equal(moved[:, :count], offsets[:, :count])
    return {name: moved[:, part] for name, part in toy.parts.items()}


def test_lower_teeth_go_with_the_jaw_in_one_piece(moves):
    toy = toy_head()
    teeth, opened = toy.head.vertices[toy.parts["lower_teeth"]], moves["lower_teeth"][1]
    assert opened[:, 1].max() < 0.5 * toy.offsets[2, :, 1].min() < -10
    assert np.allclose(pdist(teeth + opened), pdist(teeth))
    assert np.abs(moves["upper_teeth"][:3]).max() < 1


def test_a_blink_moves_the_lash_and_not_the_eyeball(moves):
    assert moves["lash"][2, :, 1].max() < 0.8 * toy_head().offsets[3, :, 1].min() < -4
    assert np.abs(moves["eye"][2]).max() < 0.5


def test_parts_follow_the_face_as_a_whole_unless_they_are_far_from_it(moves):
    for name in ("eye", "upper_teeth", "lower_teeth"):
        assert np.allclose(moves[name][3], (1, 2, 3))
    assert np.allclose(moves["lash"][3], (1, 2, 3), atol=0.3)  # it also turns as its lid rises
    assert not moves["badge"].any()


def test_rounding_errors_in_the_mesh_change_nothing():
    toy = toy_head()
    rest = (0, len(toy.head.vertices) - len(toy.face.vertices))
    offsets, known = np.pad(toy.offsets, ((0, 0), rest, (0, 0))), np.pad(toy.on_map, rest)
    noise = np.random.default_rng(0).normal(0, 1e-5, (2, *toy.head.vertices.shape))
    one, other = (
        Extension(toy.head.vertices + n, toy.head.faces, known).apply(offsets) for n in noise
    )
    assert np.abs(one - other).max() < 0.005


@pytest.mark.parametrize(("split", "max_factorized"), [(False, 1000), (True, 1000), (False, 200)])
def test_skin_fades_as_a_plate_on_springs_does(split, max_factorized, monkeypatch):
    """On a strip, the exact answer is (1 + s / decay) exp(-s / decay): level where it starts."""
    monkeypatch.setattr("gmapkit.mesh.plate.MAX_FACTORIZED", max_factorized)
    ids = np.arange(5 * 161).reshape(5, 161)
    quads = np.stack([ids[:-1, :-1], ids[:-1, 1:], ids[1:, 1:], ids[1:, :-1]], -1).reshape(-1, 4)
    faces = quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    points = np.c_[ids.ravel() % 161, ids.ravel() // 161, 0 * ids.ravel()] * 1.0
    if split:
        points, faces = points[faces.ravel()], np.arange(faces.size).reshape(-1, 3)
    moved = Extension(points, faces, points[:, 0] <= 50).apply(np.ones_like(points))
    past = (points[:, 0] - 50).clip(0)
    assert np.abs(moved[:, 2] - (1 + past / DECAY_MM) * np.exp(-past / DECAY_MM)).max() < 0.02
    assert not moved[past > REACH_MM].any()
