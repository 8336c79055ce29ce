"""The native geometry and the small stand-ins for scipy, each against an independent library."""

import igl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse
from scipy.sparse import csgraph
from scipy.spatial import Delaunay, KDTree
from scipy.spatial.transform import Rotation

from gmapkit.mesh import grids, threads, topology
from gmapkit.mesh.alignment import rotation_matrices
from gmapkit.mesh.cholesky import Cholesky
from gmapkit.mesh.laplacian import laplacian
from gmapkit.mesh.neighbours import PointTree
from gmapkit.mesh.surface import Surface


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def hills(rng):
    flat = rng.uniform(-20, 20, (1500, 2))
    return np.c_[flat, 3 * np.sin(flat / 4).sum(axis=1)], Delaunay(flat).simplices.astype(np.int64)


@pytest.mark.parametrize("dimensions", [2, 3, 4, 6])
@pytest.mark.parametrize(("count", "reach"), [(1, np.inf), (1, 0.4), (20, 1.0)])
def test_neighbours_are_scipys(rng, dimensions, count, reach):
    points, asked = rng.normal(size=(2, 2000, dimensions))
    expected = KDTree(points).query(asked, range(1, count + 1), distance_upper_bound=reach)
    distances, ids = PointTree(points).neighbours(asked, count, reach)
    assert_allclose(distances, expected[0])
    assert_array_equal(ids, expected[1])


def test_neighbours_among_no_points_copies_and_every_magnitude():
    assert PointTree(np.empty((0, 3))).nearest(np.zeros((1, 3))) == (np.inf, 0)
    distances = PointTree(np.ones((99, 2))).neighbours(np.array([1.0, 3]), 100)[0]
    assert_array_equal(distances, [2] * 99 + [np.inf])
    points = np.outer(2.0 ** np.arange(-400, 400), [1, 0, 0])
    assert_array_equal(PointTree(points).nearest(points)[1], np.arange(800))
    with pytest.raises(ValueError, match="finite"):
        PointTree(np.full((5, 3), np.nan))


def test_nearest_points_and_rays_are_libigls(rng, hills):
    vertices, faces = hills
    faces = np.r_[faces, [[0, 0, 0], [1, 1, 2]]]
    points, directions = rng.normal(0, 12, (2, 1500, 3))
    directions[:500] = 0, 0, 1
    surface, tree = Surface(vertices, faces), igl.AABB()
    tree.init(vertices, faces)
    expected = tree.squared_distance(vertices, faces, points)[2]
    assert_allclose(surface.nearest(points)[0], expected, atol=1e-7)
    face, distances, _ = tree.intersect_ray_first(vertices, faces, points, directions)
    expected = np.where(face >= 0, distances, np.inf)
    assert_allclose(surface.hit_distances(points, directions), expected, atol=1e-4)


def test_no_ray_slips_through_a_vertex(hills):
    vertices, faces = hills
    inner = vertices[np.abs(vertices[:, :2]).max(axis=1) < 15]
    down = np.tile([0, 0, -1.0], (len(inner), 1))
    assert Surface(vertices, faces).blocks(inner - 20 * down, down).all()


@pytest.mark.parametrize("kind", ["surface", "plate", "pieces", "star", "dense", "empty"])
def test_cholesky_solves(rng, hills, kind):
    stiffness, areas = laplacian(*hills)
    screened = stiffness + sparse.diags_array(areas)
    star = topology.link_graph(np.c_[np.zeros(300, int), np.arange(1, 301)], 301)
    matrix = {
        "surface": screened,
        "plate": screened @ screened,
        "pieces": sparse.block_diag([screened, sparse.eye_array(50), screened]),
        "star": csgraph.laplacian(star) + sparse.eye_array(301),
        "dense": sparse.csr_array(np.eye(40) + 1),
        "empty": sparse.csr_array((0, 0)),
    }[kind]
    solver = Cholesky(matrix)
    for columns in [(), (3,), (9,)]:
        expected = rng.normal(size=(matrix.shape[0], *columns))
        assert_allclose(solver.solve(matrix @ expected), expected, atol=1e-8)


def test_cholesky_refuses_a_singular_matrix():
    with pytest.raises(RuntimeError, match="singular"):
        Cholesky(sparse.csr_array(np.ones((2, 2))))


def test_groups_and_distances_are_scipys(rng, hills):
    links = rng.integers(500, size=(300, 2))
    expected = csgraph.connected_components(topology.link_graph(links, 500))[1]
    assert_array_equal(topology.group_labels(links, 500), expected)
    with pytest.raises(IndexError):
        topology.group_labels(links, 400)
    graph, sources = topology.edge_lengths(*hills), np.array([3, 70])
    graph.data[::7] = 0
    expected = csgraph.dijkstra(graph, False, sources, limit=6, min_only=True)
    assert_allclose(topology.distances_from(sources, graph, 6), expected)


def test_rotations_and_grid_filters_are_scipys(rng):
    turns = np.r_[rng.normal(0, 2, (9, 3)), np.zeros((1, 3))]
    assert_allclose(rotation_matrices(turns), Rotation.from_rotvec(turns).as_matrix(), atol=1e-12)
    grid, places = rng.normal(size=(12, 15)), rng.uniform(-2, 16, (2, 200))
    assert_allclose(grids.blurred(grid, 4.2), ndimage.gaussian_filter1d(grid, 4.2, mode="nearest"))
    assert_allclose(
        grids.interpolated(grid, places), ndimage.map_coordinates(grid, places, order=1)
    )
    cone = -np.hypot(*np.mgrid[-3:4, -3:4]) / 5
    assert_allclose(grids.dilated(grid, cone), ndimage.grey_dilation(grid, structure=cone))
    assert grids.nearest_marked(np.array([0, 1, 0, 0, 1], bool)).tolist() == [1, 1, 1, 4, 4]


def test_omp_num_threads_limits_the_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threads.thread_count() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "many")
    assert 1 <= threads.thread_count() <= threads.MAX_THREADS
    assert threads.each(abs, [-1, -2, 3]) == [1, 2, 3]
