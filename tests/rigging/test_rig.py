"""The rig of a synthetic avatar, and of ICT's head where that is present."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from support.dressed import SIDES, avatar, avatar_file, eye_gaps, ict_cosines
from support.scans import generator, moved, random_motion, remeshed, true_face

import gmapkit
from gmapkit.mesh.io.gltf import Gltf
from gmapkit.mesh.surface import Surface

# From Apple's ARFaceAnchor.BlendShapeLocation.
PAIRED = """eyeBlink eyeLookDown eyeLookIn eyeLookOut eyeLookUp eyeSquint eyeWide jaw mouth
mouthSmile mouthFrown mouthDimple mouthStretch mouthPress mouthLowerDown mouthUpperUp browDown
browOuterUp cheekSquint noseSneer"""
SINGLE = """jawForward jawOpen mouthClose mouthFunnel mouthPucker mouthRollLower mouthRollUpper
mouthShrugLower mouthShrugUpper browInnerUp cheekPuff tongueOut"""
ARKIT = {*SINGLE.split(), *(name + side for name in PAIRED.split() for side in ("Left", "Right"))}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("rig")


@pytest.fixture(scope="module")
def rig(folder):
    return gmapkit.rig(avatar_file(folder / "avatar.glb"))


@pytest.fixture(scope="module")
def keys(rig):
    """In millimetres."""
    return {name: 1000 * offsets for name, offsets in rig.offsets.items()}


@pytest.fixture(scope="module")
def saved(rig, folder):
    (folder / "take.csv").write_text("time,JawOpen,eyeBlink_L,yaw\n2,0,1,9\n2.5,0.5,0,9\n")
    assert "yaw" in rig.save(folder / "rigged.glb", folder / "take.csv")[0]
    return folder / "rigged.glb"


def test_the_keys_have_apples_names_and_sides(keys):
    assert set(keys) == ARKIT
    x = avatar().mesh.vertices[:, 0]
    for name in PAIRED.split():
        for side, sign in (("Left", 1), ("Right", -1)):
            offsets = keys[name + side]
            if name in ("jaw", "mouth"):
                assert sign * offsets[:, 0].sum() > 0.8 * np.abs(offsets[:, 0]).sum()
            else:
                assert sign * np.average(x, weights=np.square(offsets).sum(axis=1)) > 5


@pytest.mark.parametrize(("side", "sign"), [("Left", SIDES[0]), ("Right", SIDES[1])])
def test_lids_meet_and_hide_the_eyeball(keys, side, sign):
    head = avatar()
    skin, shut = head.pieces["Skin"].faces, head.mesh.vertices + keys[f"eyeBlink{side}"]
    eyeball = head.pieces[f"Eye{side[0]}"].faces + head.parts[f"Eye{side[0]}"].start
    gaps = eye_gaps(head.mesh.vertices, shut, skin, head.eye * sign, eyeball)
    assert len(gaps) > 15
    assert -0.5 < gaps.min() < gaps.max() < 0.3
    rays = head.eye * sign + np.mgrid[-9:9:0.5, -8:8:0.1, 50:51].reshape(3, -1).T
    backwards = 0 * rays - (0, 0, 1)
    to_ball = Surface(shut, eyeball).hit_distances(rays, backwards)
    seen = [
        np.mean(to_ball < Surface(points, skin).hit_distances(rays, backwards))
        for points in (head.mesh.vertices, shut)
    ]
    assert seen[0] > 0.2 > 0.003 > seen[1]


def test_what_grows_follows_and_what_is_worn_stays(keys):
    parts = avatar().parts
    for name in ("Specs", "Fringe", "Shoes", "Upper"):
        assert not any(offsets[parts[name]].any() for offsets in keys.values())
    for name, key in (("Flick", "eyeBlinkLeft"), ("Arch", "browDownLeft"), ("Tuft", "jawOpen")):
        assert keys[key][parts[name], 1].mean() < -2


def test_eyeballs_turn_only_to_look(keys):
    ball, part = avatar().pieces["EyeL"].vertices, avatar().parts["EyeL"]
    pupil = ball[:, 2].argmax()
    for way, towards in {"Up": (0, 1), "Down": (0, -1), "In": (-1, 0), "Out": (1, 0)}.items():
        offsets = keys[f"eyeLook{way}Left"][part]
        assert offsets[pupil, :2] @ towards > 4
        assert np.abs(pdist(ball + offsets) - pdist(ball)).max() < 0.1
        assert np.abs(offsets.mean(axis=0)).max() < 0.3
    assert sum(offsets[part].any() for offsets in keys.values()) == 4


def test_teeth_and_tongue_go_with_the_jaw(keys):
    head = avatar()
    teeth, opened = head.pieces["Lower"].vertices, keys["jawOpen"][head.parts["Lower"]]
    assert np.abs(pdist(teeth + opened) - pdist(teeth)).max() < 0.01
    assert max(opened[:, 1].max(), keys["jawOpen"][head.parts["Tongue"], 1].max()) < -10
    assert not keys["mouthPucker"][head.parts["Lower"]].any()
    tongue = (head.mesh.vertices + keys["tongueOut"])[head.parts["Tongue"]]
    assert tongue[:, 2].max() > head.mouth[2] + 5


def test_mouth_close_keeps_the_lips_together_over_an_open_jaw(keys):
    head = avatar()
    rays = head.mouth + np.mgrid[-15:16:3, -45:5:0.1, 50:51].reshape(3, -1).T

    def opening(offsets):
        skin = Surface(head.mesh.vertices + offsets, head.pieces["Skin"].faces)
        return 0.1 * (~skin.blocks(rays, 0 * rays - (0, 0, 1))).reshape(11, -1).sum(axis=1).max()

    assert opening(keys["jawOpen"]) > 20
    assert opening(keys["jawOpen"] + keys["mouthClose"]) < 0.3
    assert not keys["mouthClose"][head.parts["Lower"]].any()


def test_the_file_keeps_its_own_and_has_keys_only_where_they_move(rig, folder, saved):
    before, after = (Gltf.parse(path.read_bytes()) for path in (folder / "avatar.glb", saved))
    assert after.buffer.startswith(before.buffer)
    assert all(after.json[key] == before.json[key] for key in ("skins", "nodes"))
    meshes = dict(zip(avatar().pieces, after.json["meshes"], strict=True))
    assert meshes["Skin"]["extras"]["targetNames"] == ["wink", *rig.offsets]
    assert meshes["Skin"]["weights"] == [0.25] + [0] * 52
    assert len(meshes["EyeR"]["extras"]["targetNames"]) == 4
    assert "targets" not in meshes["Shoes"]["primitives"][0]
    stored = gmapkit.read_morph_targets(gmapkit.read_mesh(saved))
    assert all(np.allclose(stored[name], rig.offsets[name], atol=1e-7) for name in ARKIT)


def test_the_animation_drives_every_part_that_has_the_key(saved):
    gltf = Gltf.parse(saved.read_bytes())
    own, take = gltf.json["animations"]
    assert (own["name"], take["name"]) == ("own", "take.csv")
    curves = {}
    for channel in take["channels"]:
        node, sampler = (
            gltf.json["nodes"][channel["target"]["node"]],
            take["samplers"][channel["sampler"]],
        )
        assert gltf.read(sampler["input"]).ravel().tolist() == [0, 0.5]
        names = gltf.json["meshes"][node["mesh"]]["extras"]["targetNames"]
        weights = gltf.read(sampler["output"]).reshape(2, -1).T.tolist()
        curves[node["name"]] = {n: w for n, w in zip(names, weights, strict=True) if any(w)}
    assert curves["Skin"] == {"wink": [0.25, 0.25], "eyeBlinkLeft": [1, 0], "jawOpen": [0, 0.5]}
    assert (curves["Lower"], curves["Flick"]) == ({"jawOpen": [0, 0.5]}, {"eyeBlinkLeft": [1, 0]})


def test_keys_that_a_head_has_already_are_kept(rig, saved, tmp_path):
    again = gmapkit.Rig(gmapkit.read_mesh(saved), {"jawOpen": 0 * rig.mesh.vertices}, [])
    assert "keeps its own" in again.save(tmp_path / "a.glb")[0]
    assert gmapkit.read_morph_targets(gmapkit.read_mesh(tmp_path / "a.glb"))["jawOpen"].any()


def test_a_donors_keys_reach_another_person_in_another_pose(tmp_path):
    donor, motion = remeshed(true_face(), 3000), random_motion(1, 0.1)

    def bulge(points):
        cheek = true_face()[
            np.abs(true_face() - true_face().mean(0) - (45, -20, 0)).sum(1).argmin()
        ]
        return np.exp(-np.square((points - cheek) / 20).sum(axis=1, keepdims=True)) * (3, 0, 4)

    shapes = {"bulge": donor.vertices + bulge(donor.vertices), "idle": donor.vertices}
    gmapkit.write_morph_targets(donor, shapes, tmp_path / "donor.glb")
    person = gmapkit.Mesh(true_face(seed=3), generator().faces)
    rigged = gmapkit.rig(moved(person, motion), like=tmp_path / "donor.glb")
    assert list(rigged.offsets) == ["bulge"]
    assert "idle" in rigged.notes[0]
    offsets = motion.inverse().apply_to_vectors(rigged.offsets["bulge"])
    assert np.linalg.norm(offsets - bulge(true_face())) < 0.3 * np.linalg.norm(offsets)


def test_the_shapes_are_like_those_of_icts_own_rig(reference_data):
    cosines = np.array(list(ict_cosines(reference_data)["without the eyeballs"].values()))
    assert np.median(cosines) > 0.8
    assert np.count_nonzero(cosines > 0.5) >= 48
