import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.scans import face_mesh

from gmapkit import Mesh
from gmapkit.mesh.matching import match_vertices, same_topology, weld


def grid(rows, columns=12):
    ids = np.arange(rows * columns).reshape(rows, columns)
    quads = np.stack([ids[:-1, :-1], ids[:-1, 1:], ids[1:, 1:], ids[1:, :-1]], -1).reshape(-1, 4)
    return np.c_[ids.ravel() % columns, ids.ravel() // columns, 0 * ids.ravel()], quads


def triangles(quads):
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


POINTS, QUADS = grid(10)
TEMPLATE = Mesh(POINTS, triangles(QUADS))


@given(st.integers(0, 1000))
def test_a_re_export_is_registered(seed):
    rng = np.random.default_rng(seed)
    turned = np.where(rng.random((len(QUADS), 1)) < 0.5, np.roll(QUADS, 1, axis=1), QUADS)
    assert same_topology(Mesh(POINTS, rng.permutation(triangles(turned))[:, ::-1]), TEMPLATE)


@pytest.mark.parametrize("swapped", [[30, 90], [30, 31]])
def test_the_right_count_with_other_connectivity_is_not(swapped):
    order = np.arange(len(POINTS))
    order[swapped] = swapped[::-1]
    mesh = Mesh(POINTS[order], order[TEMPLATE.faces][::-1])
    assert not same_topology(mesh, TEMPLATE)
    assert match_vertices(mesh, TEMPLATE) is None
    assert match_vertices(Mesh(POINTS, triangles(grid(12, 10)[1])), TEMPLATE) is None


def test_points_without_faces_need_the_right_order():
    assert same_topology(Mesh(POINTS * 1000), TEMPLATE)
    assert not same_topology(Mesh(np.random.default_rng(0).permutation(POINTS)), TEMPLATE)


def test_renumbered_and_split_vertices_are_followed():
    corners = TEMPLATE.faces.ravel()
    soup = Mesh(POINTS[corners], np.arange(len(corners)).reshape(-1, 3))
    assert np.array_equal(match_vertices(soup, TEMPLATE), corners)
    soup.vertices[40] += 0.1
    assert match_vertices(soup, TEMPLATE) is None


@pytest.mark.parametrize("copies_last", [True, False])
def test_seams_are_followed_when_faces_are_reordered_too(copies_last):
    seam, faces = np.arange(60, 72), TEMPLATE.faces[::-1].copy()
    ids = np.r_[np.arange(len(POINTS)), seam]
    faces[np.isin(faces, seam) & (faces.max(1, keepdims=True) >= 72)] += 60
    order = np.arange(len(ids)) if copies_last else np.argsort(ids, kind="stable")
    mesh = Mesh(POINTS[ids[order]], np.argsort(order)[faces])
    assert np.array_equal(match_vertices(mesh, TEMPLATE), ids[order])


def test_a_template_is_found_at_the_start_of_a_larger_mesh():
    points, quads = grid(14)
    ids = match_vertices(Mesh(points, triangles(quads)), TEMPLATE)
    assert ids.tolist() == [*range(120), *[-1] * 48]


@given(st.lists(st.tuples(*[st.sampled_from([0.0, -0.0, 1.0, -1.0, 2.0])] * 3), min_size=1))
def test_weld_groups_equal_rows_in_order_of_appearance(rows):
    first, group = weld(np.array(rows))
    distinct = list(dict.fromkeys(rows))
    assert first.tolist() == [rows.index(row) for row in distinct]
    assert group.tolist() == [distinct.index(row) for row in rows]


@pytest.mark.parametrize("count", [20, 200])
def test_a_cloud_with_a_few_points_out_of_order_is_not_registered(count):
    face, order = face_mesh(), np.random.default_rng(0).permutation(count)
    points = face.vertices.copy()
    points[-count:] = points[-count:][order]
    assert not same_topology(Mesh(points), face)
    assert not same_topology(face, Mesh(points))


def test_a_noisy_cloud_with_an_open_mouth_and_a_spike_is_registered():
    points = face_mesh("mouth_stretch", seed=3).vertices
    points = points + np.random.default_rng(0).normal(0, 0.2, points.shape)
    points[100] += 30
    assert same_topology(Mesh(points / 10), face_mesh())
