import json
import struct

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from gmapkit import InputError, Mesh, read_mesh, write_mesh
from gmapkit.mesh.io.gltf import INDEX_BUFFER, Gltf
from gmapkit.mesh.io.morph_targets import read_morph_targets, write_morph_targets

SQUARE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], float)
UP = np.tile([0.0, 0, 1], (4, 1))


def rigged():
    """A square with an animated morph target, shown twice: turned and stretched, and mirrored."""
    gltf = Gltf({"asset": {"version": "2.0"}, "scenes": [{"nodes": [0, 2]}]})
    both = gltf.add(np.stack([SQUARE, UP], axis=1).reshape(-1, 3))
    gltf.json["bufferViews"][0]["byteStride"] = 24
    accessors = gltf.json["accessors"]
    accessors[both].update(count=4, max=[1, 1, 0])
    accessors.append(accessors[both] | {"byteOffset": 12, "min": [0, 0, 1], "max": [0, 0, 1]})
    shared = {"attributes": {"POSITION": 0, "NORMAL": 1}, "targets": [{"POSITION": gltf.add(UP)}]}
    halves = [gltf.add(np.array([half], "<u2").T, INDEX_BUFFER) for half in ([0, 1, 2], [0, 2, 3])]
    keys, weights = (gltf.add(np.array([[0.0], [1.0]]), None) for _ in range(2))
    gltf.json |= {
        "meshes": [
            {
                "primitives": [shared | {"indices": half} for half in halves],
                "extras": {"targetNames": ["lift"]},
            }
        ],
        "nodes": [
            {"translation": [5, 0, 0], "rotation": [0.6, 0, 0, 0.8], "children": [1]},
            {"scale": [2, 3, 1], "mesh": 0, "weights": [0.5]},
            {"matrix": [-1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 7, 0, 1], "mesh": 0},
        ],
        "animations": [
            {
                "channels": [{"sampler": 0, "target": {"node": 1, "path": "weights"}}],
                "samplers": [{"input": keys, "output": weights}],
            }
        ],
    }
    return gltf


def saved(gltf, folder):
    (folder / "a.glb").write_bytes(gltf.to_bytes())
    return folder / "a.glb"


def contents(path):
    """The JSON, and a reader of float accessors that shares no code with the package."""
    data = path.read_bytes()
    (size,) = struct.unpack_from("<I", data, 12)
    root = json.loads(data[20 : 20 + size])

    def floats(index):
        accessor = root["accessors"][index]
        if "sparse" in accessor:
            dense = np.zeros((accessor["count"], 3))
            rows, values = (
                np.frombuffer(data, kind, width * accessor["sparse"]["count"], 28 + size + start)
                for part, kind, width in (("indices", "<u4", 1), ("values", "<f4", 3))
                for start in [
                    root["bufferViews"][accessor["sparse"][part]["bufferView"]]["byteOffset"]
                ]
            )
            dense[rows] = values.reshape(-1, 3)
            return dense
        view, width = (
            root["bufferViews"][accessor["bufferView"]],
            {"SCALAR": 1, "VEC3": 3, "VEC4": 4}[accessor["type"]],
        )
        start = 28 + size + view["byteOffset"] + accessor.get("byteOffset", 0)
        places = start + view.get("byteStride", 4 * width) * np.arange(accessor["count"])
        values = np.array([struct.unpack_from(f"<{width}f", data, place) for place in places])
        assert values.min(0).tolist() == accessor["min"]
        assert values.max(0).tolist() == accessor["max"]
        return values

    return root, floats


def corners(triangles):
    return sorted(np.round(triangles, 4).reshape(-1, 3).tolist())


def test_the_scene_is_read_as_it_is_shown(tmp_path):
    path = saved(rigged(), tmp_path)
    mesh = read_mesh(path)
    assert len(mesh.vertices) == 8
    assert corners(mesh.vertices[mesh.faces]) == corners(trimesh.load_mesh(path).triangles)
    mirrored = trimesh.Trimesh(mesh.vertices, mesh.faces[2:], process=False)
    assert np.allclose(mirrored.face_normals, [0, 0, 1])


def test_an_edit_goes_back_through_the_transforms_to_one_instance(tmp_path):
    path = saved(rigged(), tmp_path)
    mesh = read_mesh(path)
    moved = mesh.vertices.copy()
    moved[[1, 2]] += 0, -0.96, 0.28  # along the turned square's normal
    write_mesh(mesh.with_vertices(moved), path)

    assert corners(trimesh.load_mesh(path).triangles) == corners(moved[mesh.faces])
    root, floats = contents(path)
    edited, other = (root["meshes"][root["nodes"][node]["mesh"]]["primitives"] for node in (1, 2))
    assert np.allclose(floats(edited[1]["attributes"]["NORMAL"]), np.array([-1, 0, 1]) / 2**0.5)
    assert np.array_equal(floats(other[0]["attributes"]["POSITION"]), SQUARE)
    assert np.array_equal(floats(edited[0]["targets"][0]["POSITION"]), UP)
    assert root["animations"] == rigged().json["animations"]


def test_a_plain_file_keeps_its_size_and_structure(tmp_path):
    ball, path = trimesh.creation.icosphere(1), tmp_path / "a.glb"
    write_mesh(Mesh(ball.vertices, ball.faces), path)
    before, mesh = contents(path)[0], read_mesh(path)
    write_mesh(mesh.with_vertices(mesh.vertices * (2, 1, 1)), path)
    after, floats = contents(path)
    assert before | {"accessors": None} == after | {"accessors": None}
    assert np.allclose(floats(0), ball.vertices * (2, 1, 1))


def test_quantized_sparse_and_strip_geometry(tmp_path):
    gltf = Gltf({"asset": {"version": "2.0"}})
    position = gltf.add((SQUARE[[0, 1, 3, 3]] * 65535).astype("<u2"), normalized=True)
    gltf.add(np.array([[3]], "u1"))
    gltf.add(np.array([[65535, 65535, 0]], "<u2"))
    gltf.json["accessors"][position]["sparse"] = {
        "count": 1,
        "indices": {"bufferView": 1, "componentType": 5121},
        "values": {"bufferView": 2},
    }
    gltf.json["meshes"] = [{"primitives": [{"attributes": {"POSITION": position}, "mode": 5}]}]
    mesh = read_mesh(path := saved(gltf, tmp_path))
    assert np.array_equal(mesh.vertices, SQUARE[[0, 1, 3, 2]])
    assert mesh.faces.tolist() == [[0, 1, 2], [2, 1, 3]]
    write_mesh(mesh.with_vertices(mesh.vertices - 4.5), path)
    assert np.array_equal(read_mesh(path).vertices, mesh.vertices - 4.5)


def test_morph_targets_join_those_of_the_file(tmp_path):
    mesh = read_mesh(path := saved(rigged(), tmp_path))
    shapes = {"</b>": mesh.vertices + np.array([2, 0, 0]), "lift": mesh.vertices}
    write_morph_targets(mesh, shapes, path)

    assert np.array_equal(read_mesh(path).vertices, mesh.vertices)
    root, floats = contents(path)
    # A target that moves nothing goes to one mesh only.
    for each, shift, count in zip(root["meshes"], (1, -2), (3, 2), strict=True):
        assert each["extras"]["targetNames"] == ["lift", "</b>", "lift (new)"][:count]
        for primitive in each["primitives"]:
            offsets = [floats(target["POSITION"])[0] for target in primitive["targets"]]
            assert np.allclose(offsets, [[0, 0, 1], [shift, 0, 0], [0, 0, 0]][:count])
    assert root["nodes"][1]["weights"] == [0.5, 0, 0]
    (animation,) = root["animations"]
    output = animation["samplers"][animation["channels"][0]["sampler"]]["output"]
    assert floats(output).ravel().tolist() == [0, 0, 0, 1, 0, 0]


def test_morph_targets_store_only_what_moves_and_read_back(tmp_path):
    ball = trimesh.creation.icosphere(3)
    mesh = Mesh(ball.vertices, ball.faces)
    offsets = {"top": (mesh.vertices[:, 1:2] > 0.9) * np.ones(3), "all": mesh.vertices / 2}
    shapes = {name: mesh.vertices + each for name, each in offsets.items()}
    write_morph_targets(mesh, shapes, path := tmp_path / "a.glb")
    root, floats = contents(path)
    top = root["meshes"][0]["primitives"][0]["targets"][0]["POSITION"]
    assert root["accessors"][top]["sparse"]["count"] == offsets["top"].any(axis=1).sum()
    assert np.allclose(floats(top), offsets["top"], atol=1e-6)
    for name, each in read_morph_targets(read_mesh(path)).items():
        assert np.allclose(each, offsets.pop(name), atol=1e-6)
    assert not offsets


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: root["accessors"][0].update(count=10**9), "claims 1,000,000,000"),
        (lambda root: root["accessors"][0].update(count=5), "claims 5"),
        (lambda root: root["nodes"][1].update(children=[0]), "several parents"),
        (lambda root: root["buffers"][0].update(uri="other.bin"), "needs the .bin file"),
        (lambda root: root.update(extensionsRequired=["ACME_new_compression"]), "ACME"),
        (lambda root: root.update(buffers=["x"]), "not valid glTF"),
        (lambda root: root.update(meshes=3), "not valid glTF"),
        (lambda root: root.update(scenes=[{}]), "no mesh"),
    ],
)
def test_bad_scenes_are_refused(tmp_path, spoil, message):
    gltf = rigged()
    spoil(gltf.json)
    with pytest.raises(InputError, match=message):
        read_mesh(saved(gltf, tmp_path))


def test_quantized_files_read_as_the_meshes_they_were_made_from(reference_data):
    head = read_mesh(reference_data / "meshes/ict_generic_neutral_mesh.obj")
    skinned = read_mesh(reference_data / "files/quantized_skinned.glb").vertices
    centred, goal = (each - (each.min(0) + each.max(0)) / 2 for each in (skinned, head.vertices))
    assert KDTree(goal).query(centred * np.ptp(goal) / np.ptp(centred))[0].max() < 0.01
    face = read_mesh(reference_data / "meshes/mediapipe_canonical_face_model.obj")
    uv = read_mesh(reference_data / "files/quantized_uv.glb").layout()[0]
    assert KDTree(face.layout()[0]).query(uv)[0].max() < 1e-3


def test_a_skins_own_scale_places_its_mesh_also_when_the_skeleton_is_posed(tmp_path):
    gltf = Gltf({"asset": {"version": "2.0"}})
    inverses = [np.tile(np.diag([s, s, s, 1.0]).reshape(1, 16), (2, 1)) for s in (2, 5)]
    gltf.json |= {
        "meshes": [{"primitives": [{"attributes": {"POSITION": gltf.add(SQUARE)}, "mode": 0}]}],
        "nodes": [{"children": [1]}, {"translation": [0, 9, 0]}]
        + [{"mesh": 0, "skin": k, "scale": [7, 7, 7]} for k in (0, 1)],
        "skins": [
            {"joints": joints, "inverseBindMatrices": gltf.add(each, None)}
            for joints, each in zip(([0, 1], [1, 0]), inverses, strict=True)
        ],
    }
    vertices = read_mesh(saved(gltf, tmp_path)).vertices
    np.testing.assert_allclose(vertices, np.r_[2 * SQUARE, 5 * SQUARE], atol=1e-9)


def test_an_unknown_required_extension_is_refused_by_name(tmp_path):
    gltf = rigged()
    gltf.json["extensionsRequired"] = ["KHR_materials_unlit", "EXT_mesh_gpu_instancing"]
    with pytest.raises(InputError, match="EXT_mesh_gpu_instancing"):
        read_mesh(saved(gltf, tmp_path))


def test_primitives_that_share_positions_keep_their_own_layouts_normals_and_colours(tmp_path):
    gltf = Gltf({"asset": {"version": "2.0"}})
    shared = gltf.add(SQUARE)
    primitives = [
        {
            "attributes": {
                "POSITION": shared,
                "NORMAL": gltf.add(UP),
                "TEXCOORD_0": gltf.add(SQUARE[:, :2] + k),
                "COLOR_0": gltf.add(UP * k),
            },
            "indices": gltf.add(np.array([half], "<u2").T, INDEX_BUFFER),
        }
        for k, half in enumerate(([0, 1, 2], [0, 2, 3]))
    ]
    gltf.json["meshes"] = [{"primitives": primitives}]
    mesh = read_mesh(saved(gltf, tmp_path))
    assert mesh.uv[mesh.uv_faces].tolist() == [[[0, 0], [1, 0], [1, 1]], [[1, 1], [2, 2], [1, 2]]]
    assert mesh.colors[:, 2].tolist() == [0, 0, 0, 255]
    write_mesh(mesh.with_vertices(SQUARE[:, [0, 2, 1]]), tmp_path / "b.glb")
    assert np.array_equal(read_mesh(tmp_path / "b.glb").vertices, SQUARE[:, [0, 2, 1]])
    root, values = contents(tmp_path / "b.glb")
    for primitive, own in zip(root["meshes"][0]["primitives"], mesh.faces, strict=True):
        normals = values(primitive["attributes"]["NORMAL"])[own]
        np.testing.assert_allclose(normals, [[0, -1, 0]] * 3, atol=1e-6)


@pytest.mark.parametrize("turn", [[0, 0, 1], [0.3, -0.8, 0.5]])
def test_tangents_turn_with_the_surface_even_within_its_plane(tmp_path, turn):
    gltf, turn = Gltf({"asset": {"version": "2.0"}}), Rotation.from_rotvec(turn)
    tangents = np.tile([0.6, 0.8, 0, -1], (4, 1))
    attributes = {"POSITION": SQUARE, "NORMAL": UP, "TANGENT": tangents}
    primitive = {"attributes": {name: gltf.add(rows) for name, rows in attributes.items()}}
    gltf.json["meshes"] = [{"primitives": [primitive | {"mode": 6}]}]
    mesh, expected = read_mesh(saved(gltf, tmp_path)), turn.apply(tangents[:, :3])
    write_mesh(mesh.with_vertices(turn.apply(SQUARE)), tmp_path / "b.glb")
    stored = contents(tmp_path / "b.glb")[1](2)
    np.testing.assert_allclose(stored, np.c_[expected, tangents[:, 3]], atol=1e-6)
    write_morph_targets(mesh, {"turned": turn.apply(SQUARE)}, tmp_path / "c.glb")
    root, values = contents(tmp_path / "c.glb")
    change = values(root["meshes"][0]["primitives"][0]["targets"][0]["TANGENT"])
    np.testing.assert_allclose(tangents[:, :3] + change, expected, atol=1e-6)


def test_colours_are_linear_in_the_file_and_every_byte_comes_back(tmp_path):
    colours = np.arange(256, dtype=np.uint8).repeat(4).reshape(-1, 4)
    write_mesh(Mesh(np.random.default_rng(0).random((256, 3)), colors=colours), tmp_path / "a.glb")
    assert np.array_equal(read_mesh(tmp_path / "a.glb").colors, colours)
    gltf = Gltf.parse((tmp_path / "a.glb").read_bytes())
    stored = gltf.read(gltf.json["meshes"][0]["primitives"][0]["attributes"]["COLOR_0"])
    np.testing.assert_allclose(stored[128], [0.21586] * 3 + [128 / 255], atol=1e-4)


def test_new_colours_keep_the_rest_of_the_file(tmp_path):
    mesh = read_mesh(saved(rigged(), tmp_path))
    mesh.colors = np.arange(32, dtype=np.uint8).reshape(8, 4) * 8
    write_mesh(mesh, tmp_path / "b.glb")
    again = read_mesh(tmp_path / "b.glb")
    assert np.array_equal(again.colors, mesh.colors)
    assert list(read_morph_targets(again)) == ["lift"]


@pytest.mark.parametrize("extras", ["made by hand", [1, 2], 7])
def test_morph_targets_go_on_a_mesh_with_any_extras(tmp_path, extras):
    gltf = rigged()
    gltf.json["meshes"][0]["extras"] = extras
    mesh = read_mesh(saved(gltf, tmp_path))
    write_morph_targets(mesh, {"wide": 2 * mesh.vertices}, tmp_path / "b.glb")
    assert list(read_morph_targets(read_mesh(tmp_path / "b.glb"))) == ["target 0", "wide"]
    assert contents(tmp_path / "b.glb")[0]["meshes"][0]["extras"]["extras"] == extras
