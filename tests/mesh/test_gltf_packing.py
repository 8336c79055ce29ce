import base64
import json

import DracoPy
import meshopt
import pytest
import trimesh
from PIL import Image
from scipy.spatial import KDTree

from gmapkit import InputError, Mesh, read_mesh, write_mesh
from gmapkit.mesh.io.gltf import Gltf

BALL = trimesh.creation.icosphere(1)


@pytest.fixture
def ball(tmp_path):
    write_mesh(Mesh(BALL.vertices, BALL.faces), tmp_path / "plain.glb")
    return Gltf.parse((tmp_path / "plain.glb").read_bytes())


def assert_is_ball(path):
    """Also once it has been moved and written, for a reader that decompresses nothing."""
    mesh = read_mesh(path)
    write_mesh(mesh.with_vertices(2 * mesh.vertices), out := path.parent / "out" / path.name)
    for centres in (mesh.vertices[mesh.faces].mean(1), trimesh.load_mesh(out).triangles_center / 2):
        assert len(centres) == len(BALL.faces)
        assert KDTree(centres).query(BALL.triangles_center)[0].max() < 1e-3
    assert b"_compression" not in out.read_bytes()


def as_text(gltf, uri, path):
    gltf.json["buffers"][0]["uri"] = uri
    path.write_text(json.dumps(gltf.json, indent=2), encoding="utf-8-sig")
    return path


def test_buffers_in_a_file_or_in_the_text(tmp_path, ball):
    (tmp_path / "my ball.bin").write_bytes(ball.buffer)
    Image.new("RGB", (2, 2)).save(tmp_path / "skin.png")
    ball.json["images"] = [{"uri": "skin.png"}]
    assert_is_ball(as_text(ball, "my%20ball.bin", tmp_path / "a.gltf"))
    assert (tmp_path / "skin.png").read_bytes() in read_mesh(tmp_path / "out/a.gltf").document.data
    inline = "data:application/gltf-buffer;base64," + base64.b64encode(ball.buffer).decode()
    assert_is_ball(as_text(ball, inline, tmp_path / "b.gltf"))
    (tmp_path / "c.glb").write_bytes(Gltf(ball.json).to_bytes())
    assert_is_ball(tmp_path / "c.glb")


@pytest.mark.parametrize("uri", ["../ball.bin", "ball.key", "absent.bin"])
def test_a_buffer_must_be_a_bin_file_in_the_folder(tmp_path, ball, uri):
    (tmp_path / "mesh").mkdir()
    for name in ("ball.bin", "mesh/ball.key"):
        (tmp_path / name).write_bytes(ball.buffer)
    with pytest.raises(InputError, match=f"needs the .bin file {uri}"):
        read_mesh(as_text(ball, uri, tmp_path / "mesh" / "a.gltf"))


def meshopt_ball(ball, name):
    packed = Gltf({key: ball.json[key] for key in ball.json.keys() - {"buffers", "bufferViews"}})
    for index, accessor in enumerate(ball.json["accessors"]):
        rows, mode = ball.read(index), "TRIANGLES" if accessor["type"] == "SCALAR" else "ATTRIBUTES"
        details = {"mode": mode, "count": len(rows), "byteStride": rows[0].nbytes}
        if mode == "ATTRIBUTES":
            rows, details["filter"] = meshopt.encode_filter_exp(rows, 16), "EXPONENTIAL"
        packed.add_view(meshopt.encode_gltf_buffer(rows, mode))
        view = packed.json["bufferViews"][-1]
        view |= {"extensions": {name: view | details}, "buffer": 1, "byteLength": rows.nbytes}
    packed.json["buffers"].append({"byteLength": 9999, "extensions": {name: {"fallback": True}}})
    packed.json |= {"extensionsUsed": [name], "extensionsRequired": [name]}
    return packed


@pytest.mark.parametrize("name", ["EXT_meshopt_compression", "KHR_meshopt_compression"])
def test_meshopt(tmp_path, ball, name):
    (tmp_path / "a.glb").write_bytes((packed := meshopt_ball(ball, name)).to_bytes())
    assert_is_ball(tmp_path / "a.glb")
    packed.json["bufferViews"][0]["extensions"][name]["count"] = 10**12
    (tmp_path / "a.glb").write_bytes(packed.to_bytes())
    with pytest.raises(InputError, match="claims"):
        read_mesh(tmp_path / "a.glb")


def test_draco(tmp_path, ball):
    name, data = "KHR_draco_mesh_compression", DracoPy.encode(BALL.vertices, BALL.faces)
    (primitive,) = ball.json["meshes"][0]["primitives"]
    del primitive["attributes"]["NORMAL"]
    for accessor in ball.json["accessors"]:
        del accessor["bufferView"]
    ball.json |= {"extensionsUsed": [name], "extensionsRequired": [name]}
    for path, contents in [("whole.glb", data), ("cut.glb", data[:60]), ("other.glb", bytes(60))]:
        packed = {"bufferView": ball.add_view(contents), "attributes": {"POSITION": 0}}
        primitive["extensions"] = {name: packed}
        (tmp_path / path).write_bytes(ball.to_bytes())
    assert_is_ball(tmp_path / "whole.glb")
    for path in ("cut.glb", "other.glb"):
        with pytest.raises(InputError, match="not valid glTF"):
            read_mesh(tmp_path / path)


def test_gltfpacks_head_is_the_head_that_was_packed(reference_data):
    packed = read_mesh(reference_data / "files" / "meshopt_skinned.glb")
    head = read_mesh(reference_data / "meshes" / "ict_generic_neutral_mesh.obj")
    assert len(packed.faces) == len(head.faces)
    plain = read_mesh(reference_data / "files" / "quantized_skinned.glb")
    assert KDTree(plain.vertices).query(packed.vertices)[0].max() < 1e-4
