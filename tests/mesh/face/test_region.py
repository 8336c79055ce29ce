import re

import numpy as np
import pytest
from support import sculpts
from support.scans import remeshed, true_face
from support.sculpts import disguised, mask

from gmapkit import InputError, register
from gmapkit.data.synthetic import FaceGenerator
from gmapkit.mesh import topology
from gmapkit.mesh.face.region import find_face_region, find_skin
from gmapkit.mesh.mesh import Mesh

ALL_RIMS = {"left eye", "right eye", "mouth"}


def region_of(mesh, **options):
    return find_face_region(mesh.vertices, mesh.faces, **options)


def refusal(mesh, **options):
    with pytest.raises(InputError) as error:
        region_of(mesh, **options)
    return str(error.value)


def named_vertex(message):
    return int(re.search(r"vertex (\d+)", message)[1])


@pytest.mark.parametrize("seed", range(3))
def test_a_face_without_holes_is_stood_upright(seed):
    generator = FaceGenerator()
    vertices = generator.face(generator.identity(np.random.default_rng(seed)), "neutral")
    holes = sorted(
        topology.boundary_loops(generator.faces), key=lambda loop: np.ptp(vertices[loop, 1])
    )[:3]
    sealed = Mesh(
        np.vstack([vertices, *(vertices[hole].mean(0) for hole in holes)]),
        np.vstack(
            [generator.faces, *(topology.cap(h, len(vertices) + k) for k, h in enumerate(holes))]
        ),
    )
    mesh, old = disguised(sealed, seed)
    found = find_skin(mesh.vertices, mesh.faces)[1].pose.inverse().apply(mesh.vertices)
    for axis in range(3):
        assert np.corrcoef(found[:, axis], sealed.vertices[old, axis])[0, 1] > 0.95


def test_a_map_and_a_registration_find_the_same_face():
    mesh, _ = disguised(remeshed(true_face(seed=2)), 0)
    mapped, registered = region_of(mesh).pose, register(mesh, FaceGenerator().template).pose
    np.testing.assert_allclose(mapped.rotation, registered.rotation, atol=0.04)
    assert np.linalg.norm(mapped.translation - registered.translation) < 5 * mapped.scale


@pytest.mark.parametrize("stretch", [(1.35, 0.85, 1), (0.8, 1.25, 1), (1, 1, 0.45)])
def test_a_stylized_face_is_stood_upright_and_keeps_its_rims(stretch):
    template = FaceGenerator().template
    mesh, old = disguised(template.with_vertices(template.vertices * stretch), 1)
    region = region_of(mesh)
    assert set(region.rims) == ALL_RIMS
    assert (
        np.corrcoef(region.points[:, 1], template.vertices[old[region.vertex_ids], 1])[0, 1] > 0.99
    )


def test_given_axes_overrule_the_search():
    region = region_of(mask(holes=False), rotation=np.diag([-1.0, -1, 1]))
    np.testing.assert_allclose(region.pose.rotation, np.diag([-1, -1, 1]), atol=0.3)


def test_a_head_loses_its_skull_eyeballs_and_mouth_bag():
    head, hidden = sculpts.rigged_head()
    mesh, old = disguised(sculpts.lopsided(head, 1), 0)
    region = region_of(mesh)
    kept = old[region.vertex_ids]
    assert not np.isin(hidden, kept).any()
    assert set(region.rims) == ALL_RIMS
    x, y, z = head.vertices.T
    assert z[kept].min() > 0
    front = np.flatnonzero((abs(x) < 50) & (abs(y + 5) < 22) & (z > 70))
    assert np.isin(np.setdiff1d(front, hidden), kept).all()
    assert head.vertices[old[region.vertex_ids[region.rims["left eye"]]], 0].min() > 0
    assert (region.mirror >= 0).mean() > 0.97


def test_a_closed_head_needs_its_crop():
    head = sculpts.closed_head(3000)
    assert 500 < len(region_of(head).vertex_ids) < 1200
    assert "closed" in refusal(head, crop="none")


def test_a_given_crop_is_kept():
    mesh = mask()
    crop = np.flatnonzero(mesh.vertices[:, 1] > -25)
    region = region_of(mesh, crop=crop)
    assert np.isin(region.vertex_ids, crop).all()
    assert len(region.vertex_ids) > 0.98 * len(crop)
    assert set(region.rims) == {"left eye", "right eye"}


def test_clutter_is_left_out_and_noted():
    face = mask()
    count, (a, b, _) = len(face.vertices), face.faces[900]
    vertices = np.vstack([face.vertices, face.vertices[a] + (0, 0, 5), [np.nan] * 3, [1e30] * 3])
    clutter = [face.faces[5], face.faces[6, ::-1], (a, a, b), (a, b, count)]
    region = region_of(Mesh(vertices, np.vstack([clutter, face.faces])))
    np.testing.assert_array_equal(region.vertex_ids, np.arange(count))
    assert len(region.faces) == len(face.faces)
    assert "3 duplicate or collapsed" in region.notes[0]


def test_a_point_cloud_is_refused():
    assert "point cloud" in refusal(Mesh(mask(15).vertices))


def test_nan_is_refused_with_its_vertex():
    mesh = mask(15)
    mesh.vertices[77, 1] = np.nan
    assert named_vertex(refusal(mesh)) == 77


def test_a_handle_is_refused_with_its_place_and_can_be_cropped_out():
    face = mask()
    brow = face.vertices[np.linalg.norm(face.vertices[:, :2] - (0, 70), axis=1).argmin()]
    mesh = sculpts.with_handle(face, brow)
    message = refusal(mesh)
    assert "handle" in message
    assert np.linalg.norm(mesh.vertices[named_vertex(message)] - brow) < 15
    assert set(region_of(mesh, crop=np.flatnonzero(mesh.vertices[:, 1] < 50)).rims) == ALL_RIMS


def test_an_inner_wall_right_across_the_face_does_not_cut_it():
    face = mask(holes=False)
    count, row = len(face.vertices), np.arange(41) + 41 * 30
    quads = np.append(row, count + np.arange(41))[sculpts.grid_quads(2, 41)]
    vertices = np.vstack([face.vertices, face.vertices[row] * (0.8, 1, 0.8)])
    region = region_of(
        Mesh(vertices, np.vstack([face.faces, sculpts.split(quads, np.zeros(40, bool))]))
    )
    np.testing.assert_array_equal(region.vertex_ids, np.arange(count))


def welded_rows(first, second, columns):
    face = mask(holes=False)
    renumbered = np.arange(len(face.vertices))
    renumbered[41 * second + columns] = 41 * first + columns
    return Mesh(face.vertices, renumbered[face.faces])


def test_a_small_weld_is_cut_open_and_noted_with_its_place():
    region = region_of(welded_rows(10, 12, np.arange(19, 22)))
    assert "non-manifold" in region.notes[-1]
    assert named_vertex(region.notes[-1]) in range(9 * 41, 14 * 41)
    assert len(region.faces) > 3150


def test_a_weld_that_would_cost_much_of_the_face_is_refused():
    message = refusal(welded_rows(10, 12, np.arange(41)))
    assert "non-manifold" in message
    assert named_vertex(message) in range(9 * 41, 14 * 41)


@pytest.mark.parametrize("holes", [True, False])
def test_a_sheared_face_has_no_symmetry(holes):
    mesh = mask(holes=holes)
    x, y, _ = mesh.vertices.T
    bent = mesh.vertices + np.stack([0.4 * y, 0 * y, 30 * np.sin(x / 30)], axis=1)
    assert "no mirror symmetry" in refusal(mesh.with_vertices(bent))


def test_half_a_face_is_refused():
    face = mask()
    half = Mesh(face.vertices, face.faces[(face.vertices[face.faces, 0] > -1).all(axis=1)])
    assert re.search("no mirror symmetry|No face", refusal(half))


def test_a_ball_is_no_face():
    assert "No face" in refusal(Mesh(*sculpts.ball(500)))


@pytest.mark.parametrize(
    "vertices",
    [np.zeros((4, 3)), np.outer(range(4), (1, 2, 3)), np.eye(4, 3), 1e200 * np.eye(4, 3)],
)
@pytest.mark.parametrize("faces", [[(0, 1, 2)], [(0, 1, 2), (2, 1, 3)], [(0, 0, 1)]])
def test_scraps_are_refused(vertices, faces):
    assert refusal(Mesh(vertices, np.array(faces)))
