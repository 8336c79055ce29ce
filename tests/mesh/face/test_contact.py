"""Lids, lips and parts on heads whose face is known, so that none needs registering."""

from functools import cache

import numpy as np
import pytest
from scipy.spatial import KDTree
from support.dressed import avatar, eye_gaps, largest_stretch
from support.scans import generator, joined, true_face

from gmapkit import InputError, Mesh, load_model, read_mesh
from gmapkit.mesh.face.anatomy import nose_tip
from gmapkit.mesh.face.extension import Extension
from gmapkit.mesh.face.head import Head
from gmapkit.mesh.face.landmarks import Outline, outlines
from gmapkit.mesh.face.parts import PartNames
from gmapkit.mesh.surface import Surface


@cache
def face(expression="neutral"):
    return true_face(expression) - nose_tip(true_face())


def edit(mesh, skin, offsets, **names):
    """Apply the sample face's `offsets` to a `mesh` that begins with it, as `skin`."""
    lines = {name: Outline(skin[up], skin[low]) for name, (up, low) in outlines().items()}
    known = np.arange(len(mesh.vertices)) < len(skin)
    head = Head(Extension(mesh.vertices, mesh.faces, known, PartNames(**names), lines))
    padded = np.pad(offsets, ((0, len(known) - len(skin)), (0, 0)))
    return head.move(padded[None])[0], head.notes


def dressed(*names):
    pieces = {"Skin": Mesh(face(), generator().faces)} | {n: avatar().pieces[n] for n in names}
    return joined(*pieces.values())


def zipped(points, *openings):
    """The sample face, with one surface across these openings, as a scanner makes it."""
    faces = [generator().faces]
    for upper, lower in (outlines()[name] for name in openings):
        below = lower[KDTree(points[lower, :1]).query(points[upper, :1])[1]]
        faces += [np.c_[upper[:-1], below[:-1], below[1:]], np.c_[upper[:-1], below[1:], upper[1:]]]
    return Mesh(points, np.concatenate(faces))


@pytest.mark.parametrize("strength", [0.85, 1, 1.7])
def test_a_blink_of_any_length_ends_where_the_lids_meet(strength):
    head, blink = dressed("EyeL", "EyeR"), strength * (face("eye_closed") - face())
    shut = head.vertices + edit(head, face(), blink)[0]
    skin, eyeballs = np.split(head.faces, [len(generator().faces)])
    gaps = eye_gaps(head.vertices, shut, skin, avatar().eye, eyeballs)
    assert -0.5 < gaps.min() < gaps.max() < 0.3
    if strength != 1:
        plain = eye_gaps(face(), face() + blink, generator().faces, avatar().eye)
        assert np.abs(plain).max() > 1


def test_a_squint_stays_a_squint():
    head, squint = dressed("EyeL", "EyeR"), 0.3 * (face("eye_closed") - face())
    corrected = edit(head, face(), squint)[0][: len(squint)]
    assert np.abs(corrected - squint)[:, 1].max() < 0.5 < np.abs(squint[:, 1]).max() / 4


def test_lips_do_not_cross():
    upper, lower = outlines()["mouth"]
    crossing = -0.15 * (face("mouth_stretch") - face())

    def overlap(offsets):
        heights = (face() + offsets)[:, 1]
        return heights[lower[len(lower) // 2]] - heights[upper[len(upper) // 2]]

    assert overlap(crossing) > overlap(0) + 3
    assert overlap(edit(dressed(), face(), crossing)[0]) < max(overlap(0), 0) + 0.5


def test_skin_stays_in_front_of_the_teeth():
    head, teeth = dressed("Upper"), avatar().pieces["Upper"]
    distance = np.linalg.norm(face() - avatar().mouth - (0, 6, 0), axis=1, keepdims=True)
    dent = np.exp(-((distance / 14) ** 2)) * (0, 0, -17)
    rays = avatar().mouth + np.mgrid[-10:10, 4:9, 50:51].reshape(3, -1).T

    def cover(offsets):
        surfaces = (
            Surface(teeth.vertices, teeth.faces),
            Surface(face() + offsets, generator().faces),
        )
        return np.subtract(*(each.hit_distances(rays, 0 * rays - (0, 0, 1)) for each in surfaces))

    assert cover(dent).min() < -2
    assert cover(edit(head, face(), dent)[0][: len(dent)]).min() > 0


def test_fused_lids_stay_shut():
    shut = zipped(face() + 0.7 * (face("eye_closed") - face()), "left eye", "right eye")
    offsets, notes = edit(shut, shut.vertices, face() - shut.vertices)
    assert "eyelids are fused" in notes[0]
    assert largest_stretch(shut, shut.with_vertices(face())) > 5
    assert largest_stretch(shut, shut.with_vertices(shut.vertices + offsets)) < 2.5


def test_fused_lips_share_the_stretch():
    shut, opened = zipped(face(), "mouth"), face("mouth_stretch")
    offsets, notes = edit(shut, face(), opened - face())
    assert "lips are fused" in notes[0]
    plain, spread = (
        largest_stretch(shut, shut.with_vertices(v)) for v in (opened, face() + offsets)
    )
    assert spread < plain / 3


@pytest.mark.parametrize(
    ("part", "name", "options", "moves"),
    [
        ("Arch", "Arch", {}, True),
        ("Arch", "Arch", {"rigid": ["arch"]}, False),
        ("Arch", "Hair_Front", {}, False),
        ("Arch", "Eyebrow hair", {}, True),
        ("Fringe", "Fringe", {}, False),
        ("Fringe", "Fringe", {"follow": ["FRI"]}, True),
    ],
)
def test_a_name_overrides_a_parts_place(part, name, options, moves):
    head, frown = dressed(part), face("brow_lower") - face()
    triangles = {name: np.arange(len(generator().faces), len(head.faces))}
    offsets = edit(head, face(), frown, triangles=triangles, **options)[0][len(frown) :]
    assert np.abs(offsets).max() > 1 if moves else not offsets.any()


def test_a_wrong_name_lists_the_right_ones():
    triangles = {"Hair": np.arange(2)}
    with pytest.raises(InputError, match="Choose from: 'Hair'"):
        PartNames(triangles, rigid=["hat"])
    with pytest.raises(InputError, match="both"):
        PartNames(triangles, ["hair"], ["ha"])


def test_a_real_scan_with_fused_lids_smiles_without_tearing(reference_data):
    scan = read_mesh(reference_data / "meshes/closed_eye_scan/head.glb")
    with pytest.warns(UserWarning, match="This mesh") as notes:
        smiling = load_model().translate(scan, {"expression": "smile"})
    assert any("eyelids are fused" in str(note.message) for note in notes)
    assert 1.1 < largest_stretch(scan, smiling) < 2.5
