import igl
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from support import sculpts
from support.sculpts import disguised, lopsided, mask

from gmapkit import GeometricMap, InputError, Mesh, build_map, read_mesh
from gmapkit.data.synthetic import FaceGenerator
from gmapkit.maps.frame import face_frame
from gmapkit.maps.report import measure_map, round_trip_errors


def assert_sound(gmap, upright):
    """No flips, exact pairs, and the face standing as the (V, 3) `upright` vertices do."""
    uv, mirror = gmap.uv.double().numpy(), gmap.mirror.numpy()
    assert (igl.doublearea(uv * (1, -1), gmap.faces.numpy()) > 0).all()
    paired = mirror >= 0
    gaps = (np.abs((1, 0) - uv) - uv[mirror])[paired] * gmap.size[::-1]
    assert np.abs(gaps).max(initial=0) < 0.01
    x, y, _ = upright[gmap.vertex_ids].T
    assert np.corrcoef(uv[:, 0], x)[0, 1] > 0.9
    assert np.corrcoef(uv[:, 1], y)[0, 1] < -0.9


def test_the_sample_face_gets_three_clean_holes_and_a_small_error():
    template = FaceGenerator().template
    gmap = build_map(template)
    assert_sound(gmap, template.vertices)
    assert len(gmap.vertex_ids) == len(template.vertices)
    assert (gmap.mirror >= 0).all()
    assert gmap.mask.equal(gmap.mask.flip(-1))
    holes = ndimage.find_objects(ndimage.label(~gmap.mask.numpy())[0])
    assert [rows.stop - rows.start for rows, _ in holes] == [3, 3, 3]
    assert not any(gmap.mask[hole].any() for hole in holes)
    errors = round_trip_errors(gmap, template.vertices)
    assert errors.mean() < 0.03
    assert errors.max() < 0.6


@pytest.mark.parametrize(
    ("side", "diagonals", "size"),
    [(41, "mirrored", 64), (40, "parallel", (49, 37)), (41, "random", 16)],
)
def test_pose_units_numbering_and_diagonals_do_not_matter(side, diagonals, size):
    face = mask(side, diagonals=diagonals)
    mesh, old = disguised(lopsided(face, 1), side)
    gmap = build_map(mesh, size)
    assert_sound(gmap, face.vertices[old])
    paired = gmap.mirror.numpy() >= 0
    assert paired.mean() > 0.97
    np.testing.assert_array_equal(
        old[gmap.mirror[paired]], sculpts.true_partners(face)[old][paired]
    )

    frame = face_frame(mesh.vertices, gmap)
    assert frame.scale == 1
    assert np.linalg.det(frame.rotation) == pytest.approx(1)
    posed = frame.apply(mesh.vertices)
    for axis in range(3):
        assert np.corrcoef(posed[:, axis], face.vertices[old, axis])[0, 1] > 0.95
    nose = posed[face.vertices[old, 2].argmax()]
    assert np.linalg.norm(nose) < 0.03 * np.ptp(posed[:, 1])


def test_without_mirrored_connectivity_the_image_still_mirrors():
    mesh, notes = sculpts.remeshed_mask(), []
    gmap = build_map(mesh, 64, note=notes.append)
    assert_sound(gmap, mesh.vertices)
    assert "does not mirror" in notes[-1]
    image = gmap.rasterize(torch.from_numpy(mesh.vertices))
    gaps = (image - image.flip(-1) * torch.tensor([-1, 1, 1])[:, None, None]).norm(dim=0)
    assert gaps[gmap.mask & gmap.mask.flip(-1)].mean() < 0.8  # mm; a pixel is about 3


@settings(max_examples=5)
@given(st.integers(0, 10**6), st.sampled_from([16, 33, 64]))
def test_ragged_borders_and_stray_holes_never_flip(seed, size):
    random = np.random.default_rng(seed)
    face = sculpts.remeshed_mask(900, seed=seed) if seed % 2 else mask(31, diagonals="random")
    middles = face.vertices[face.faces].mean(axis=1)
    kept = (
        np.hypot(middles[:, 0] / random.uniform(58, 80), middles[:, 1] / random.uniform(80, 110))
        < 1
    )
    mesh = Mesh(face.vertices, face.faces[kept & (random.random(len(kept)) > 0.01)])
    assert_sound(build_map(mesh, size, up="+y", forward="+z"), mesh.vertices)


def test_vertices_split_at_a_seam_are_all_covered():
    face = mask(25)
    count, lower = len(face.vertices), face.vertices[face.faces, 1].mean(axis=1) < -20
    mesh = sculpts.without_unused(
        np.tile(face.vertices, (2, 1)), face.faces + count * lower[:, None]
    )
    gmap = build_map(mesh, 32)
    assert_sound(gmap, mesh.vertices)
    assert len(gmap.vertex_ids) == len(mesh.vertices) > count
    assert len(gmap.uv.unique(dim=0)) == count
    np.testing.assert_allclose(mesh.vertices[gmap.mirror], mesh.vertices * (-1, 1, 1), atol=1e-9)


def test_the_default_beats_the_papers_method_which_beats_the_harmonic_map():
    mesh = mask()
    maps = [build_map(mesh, 64, method=method) for method in ("optimized", "paper", "harmonic")]
    optimized, paper, harmonic = (measure_map(gmap, mesh.vertices) for gmap in maps)
    assert optimized.round_trip_mean < paper.round_trip_mean < harmonic.round_trip_mean
    assert paper.coverage > 0.95
    assert paper.symmetry_error < 0.01
    assert harmonic.coverage < np.pi / 4


@pytest.mark.parametrize("method", ["optimized", "paper"])
def test_landmarks_and_their_partners_go_where_they_are_told(method):
    mesh = mask(25)
    nose = int(mesh.vertices[:, 2].argmax())
    cheek = int(np.linalg.norm(mesh.vertices[:, :2] - (45, -15), axis=1).argmin())
    gmap = build_map(mesh, 64, method=method, landmarks={nose: (0.5, 0.5), cheek: (0.8, 0.55)})
    placed = gmap.uv[[nose, cheek, int(gmap.mirror[cheek])]]
    np.testing.assert_allclose(placed, [(0.5, 0.5), (0.8, 0.55), (0.2, 0.55)], atol=1e-6)


def test_impossible_landmarks_are_refused():
    mesh = mask(25)
    nose = int(mesh.vertices[:, 2].argmax())
    for landmarks, cause in [
        ({nose: (0.6, 0.5)}, "breaks the symmetry"),
        ({0: (0.1, 0.9)}, "on its border"),
        ({nose: (0.5, 0.6), nose + 25: (0.5, 0.7)}, "without folding"),
    ]:
        with pytest.raises(InputError, match=cause):
            build_map(mesh, 32, landmarks=landmarks)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": 8}, "size"),
        ({"size": 10**6}, "size"),
        ({"size": 64.5}, "size"),
        ({"method": "best"}, "optimized, paper, harmonic"),
        ({"up": "+y"}, "together"),
        ({"up": "y", "forward": "-y"}, "right angles"),
        ({"up": "north", "forward": "z"}, "north"),
        ({"crop": [0, 1, 10**6]}, "no vertex 1000000"),
        ({"crop": [0]}, "too few triangles"),
        ({"method": "harmonic", "landmarks": {}}, "no key vertices"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        build_map(mask(15), **options)


@pytest.mark.parametrize("on_its_side", [False, True])
def test_the_frame_of_an_unpaired_upside_down_layout(on_its_side):
    template = FaceGenerator().template
    x, y, _ = (template.vertices / 300 + 0.5).T
    uv = np.stack([y, x] if on_its_side else [x, y], axis=1)
    gmap = GeometricMap.from_uv(uv, template.faces, 32, mirror_axis=-1 - on_its_side)
    turn = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0.0]])
    frame = face_frame(template.vertices @ turn + 50, gmap)
    np.testing.assert_allclose(frame.rotation, turn, atol=0.15)
    np.testing.assert_allclose(
        frame.apply(template.vertices @ turn + 50)[:, 0], template.vertices[:, 0], atol=0.2
    )


def test_the_published_template(reference_data):
    template = read_mesh(reference_data / "published/3D_template.ply")
    mesh, old = disguised(template, 1)
    gmap = build_map(mesh)
    assert_sound(gmap, template.vertices[old])
    assert len(gmap.vertex_ids) == 10_857
    assert (gmap.mirror >= 0).double().mean() >= 0.99
    errors = round_trip_errors(gmap, template.vertices[old])
    assert errors.mean() <= 0.056
    assert errors.max() <= 1.75
    unseen = read_mesh(reference_data / "published/regisered_data.ply")
    assert round_trip_errors(gmap, unseen.vertices[old]).mean() <= 0.075


@pytest.mark.parametrize(
    ("name", "fewest", "most"),
    [
        ("facescape_topology_head.ply", 10_000, 14_000),
        ("ict_generic_neutral_mesh.obj", 5_000, 7_000),
        ("mediapipe_canonical_face_model.obj", 468, 468),
    ],
)
def test_other_peoples_meshes(reference_data, name, fewest, most):
    original = read_mesh(reference_data / "meshes" / name)
    mesh, old = disguised(original, 2)
    gmap = build_map(mesh)
    assert_sound(gmap, original.vertices[old])
    assert fewest <= len(gmap.vertex_ids) <= most
    assert (gmap.mirror >= 0).double().mean() > 0.98
