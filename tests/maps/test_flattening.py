import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.sculpts import mask

from gmapkit import GeometricMap
from gmapkit.maps.flattening import paper
from gmapkit.maps.flattening.distortion import Distortion, wanted_metrics
from gmapkit.maps.flattening.round_trip import RoundTripError
from gmapkit.maps.report import round_trip_errors
from gmapkit.mesh.topology import adjacency, boundary_loops
from gmapkit.progress import silent

SIZE = 40, 32


@pytest.fixture
def flat():
    """A small face, and a layout of it whose border lies between pixel centres."""
    mesh = mask(13, holes=False)
    grid = np.stack(np.meshgrid(np.linspace(-14, 14, 13), np.linspace(-18, 18, 13)), axis=-1)
    return mesh, grid.reshape(-1, 2) + np.random.default_rng(0).uniform(-0.3, 0.3, (169, 2))


def assert_gradient(energy, layout, step, tolerance):
    direction = np.random.default_rng(1).normal(size=layout.shape)
    direction += 3 * energy(layout)[1] / np.abs(energy(layout)[1]).max()
    slope = (energy(layout + step * direction)[0] - energy(layout - step * direction)[0]) / step / 2
    assert np.vdot(energy(layout)[1], direction) == pytest.approx(slope, rel=tolerance)


@pytest.mark.parametrize("softness", [0, 0.3])
def test_distortion_has_the_right_gradient_and_a_positive_curvature(flat, softness):
    mesh, layout = flat
    energy = Distortion(mesh.faces, wanted_metrics(mesh.vertices, mesh.faces), 1000, np.ones(288))
    energy.softness = softness
    assert_gradient(energy, layout, 1e-6, 1e-5)
    assert np.linalg.eigvalsh(energy.curvature(layout).toarray()).min() > -1e-12
    assert np.isfinite(energy(layout * (-1, 1))[0]) == bool(softness)


def test_the_descended_error_is_the_maps_own_and_has_the_right_gradient(flat):
    mesh, layout = flat
    error = RoundTripError(mesh.vertices, mesh.faces, SIZE)
    gmap = GeometricMap.from_uv(layout / (31, -39) + 0.5, mesh.faces, SIZE)
    np.testing.assert_allclose(
        error.distances(layout), round_trip_errors(gmap, mesh.vertices), atol=1e-4
    )
    assert_gradient(error, layout, 2e-4, 0.02)


@pytest.mark.filterwarnings("ignore:Optimal rotation")  # a corner has only two neighbours
def test_one_iteration_equals_the_papers_equations_written_out(flat, monkeypatch):
    mesh, layout = flat
    source, graph = mesh.vertices / 6, adjacency(mesh.faces, len(layout))
    is_key = np.isin(np.arange(len(layout)), boundary_loops(mesh.faces)[0])
    target, linked = np.pad(layout, ((0, 0), (0, 1))), graph.toarray() > 0
    predicted = np.empty_like(target)
    for i, ring in enumerate(linked):
        centres = source[ring].mean(0), target[ring].mean(0)
        rotation, _ = Rotation.align_vectors(target[ring] - centres[1], source[ring] - centres[0])
        predicted[i] = rotation.apply(source[i] - centres[0]) + centres[1]
    system = np.diag(1 + 2 * linked.sum(1)) - 2 * linked
    target[~is_key] += np.linalg.pinv(system[:, ~is_key]) @ (predicted - target)

    monkeypatch.setattr(paper, "MAX_ITERATIONS", 1)
    ours = paper.locally_rigid(source, layout, graph, is_key, silent)
    np.testing.assert_allclose(ours, target[:, :2], atol=1e-8)
    assert np.abs(ours - layout).max() > 0.01
