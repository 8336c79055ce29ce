import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from gmapkit import InputError
from gmapkit.mesh.alignment import Similarity, rigid_fit, stable_fit
from gmapkit.mesh.face.units import millimetres_per_unit, unit_name

POINTS = np.random.default_rng(0).uniform(-1, 1, (3000, 3)) * (70, 90, 40)


def random_motion(rng, scale=1.0):
    return Similarity(Rotation.random(None, rng).as_matrix(), rng.normal(0, 100, 3), scale)


@given(st.integers(0, 1000))
def test_rigid_fit_agrees_with_scipy_even_on_mirrored_points(seed):
    rng = np.random.default_rng(seed)
    source, weights = rng.normal(size=(2, 20, 3)), rng.random(20)
    target = source[0] * (-1, 1, 1) + rng.normal(0, 0.1, (20, 3))
    fit = rigid_fit(source, target, weights)
    for points, rotation, moved in zip(source, fit.rotation, fit.apply(source), strict=True):
        centred = (each - np.average(each, 0, weights) for each in (target, points))
        assert np.allclose(rotation, Rotation.align_vectors(*centred, weights)[0].as_matrix())
        assert np.allclose(np.average(moved - target, 0, weights), 0)


@given(st.integers(0, 1000), st.floats(1e-3, 1e3))
def test_scale_inverse_and_composition(seed, scale):
    rng = np.random.default_rng(seed)
    first, second = random_motion(rng, scale), random_motion(rng, 2.0)
    moved = first.apply(POINTS)
    assert np.allclose(rigid_fit(POINTS, moved, scale=True).inverse().apply(moved), POINTS)
    assert np.allclose(first.then(second).apply(POINTS), second.apply(moved))


def test_stable_fit_ignores_an_open_jaw():
    jaw = POINTS[:, 1] < -25
    opened = POINTS + jaw[:, None] * np.array([0, -25, -10])
    moved = random_motion(np.random.default_rng(1)).apply(opened)
    assert np.abs(stable_fit(moved, POINTS).apply(moved) - opened).max() < 0.01
    assert np.abs(rigid_fit(moved, POINTS).apply(moved) - opened).max() > 5


@pytest.mark.parametrize("reference", [None, POINTS])
@pytest.mark.parametrize("size", [0.75, 1.25])
@pytest.mark.parametrize(("name", "length"), [("m", 1000), ("cm", 10), ("mm", 1), ("um", 0.001)])
def test_units_are_inferred_and_real_size_is_kept(name, length, size, reference):
    factor = millimetres_per_unit(POINTS * size / length + 500, reference=reference)
    assert factor == pytest.approx(length)
    assert unit_name(factor) == name


def test_an_implausible_size_is_normalized_unless_the_unit_is_given():
    assert millimetres_per_unit(POINTS / 3, reference=POINTS) == pytest.approx(3)
    assert unit_name(3) is None
    assert millimetres_per_unit(POINTS, " µM") == 0.001
    with pytest.raises(InputError, match="cm, mm"):
        millimetres_per_unit(POINTS, "feet")
    with pytest.raises(InputError, match="no usable size"):
        millimetres_per_unit(POINTS * 0)
