import numpy as np
import pytest
import trimesh
from PIL import Image

from gmapkit import read_mesh, write_mesh
from gmapkit.mesh.io.materials import with_materials

OBJ = """mtllib my head.mtl
v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv 0 0 1\nvt 0 0\nvt 1 1
o Head
usemtl skin\nf 1/1 2/2 3/1 4/2
usemtl paint\nf 1/1 2/2 5/1
g Nose
usemtl skin\nf 2/2 3/1 5/1
"""


def converted(folder, texture):
    (folder / "a.obj").write_text(OBJ)
    library = f"newmtl skin\r\nmap_Kd {texture}\r\nnewmtl paint\r\nKd 1 0 0\r\n"
    (folder / "my head.mtl").write_text(library)
    return with_materials(read_mesh(folder / "a.obj"), folder / "a.obj")


@pytest.mark.parametrize("texture", ["my skin.bmp", "-s 1 1 1 my skin.bmp", r"C:\art\my skin.bmp"])
def test_another_reader_finds_the_colours_and_texture(tmp_path, texture):
    Image.new("RGB", (2, 2), (9, 99, 199)).save(tmp_path / "my skin.bmp")
    mesh, notes = converted(tmp_path, texture)
    assert not notes
    write_mesh(mesh, tmp_path / "a.glb")
    parts = {p.visual.material.name: p for p in trimesh.load(tmp_path / "a.glb").geometry.values()}
    assert (len(parts["skin"].faces), len(parts["paint"].faces)) == (3, 1)
    assert parts["skin"].visual.material.baseColorTexture.getpixel((0, 0))[:3] == (9, 99, 199)
    assert parts["paint"].visual.material.baseColorFactor.tolist() == [255, 0, 0, 255]
    for each in (mesh, read_mesh(tmp_path / "a.obj")):
        names = {name: each.faces[rows].tolist() for name, rows in each.named_parts().items()}
        assert (names["Nose"], names["paint"], len(names["Head"])) == ([[1, 2, 4]], [[0, 1, 4]], 4)
    assert np.array_equal(mesh.vertices, each.vertices)


def test_pictures_outside_the_meshs_folder_are_not_packed(tmp_path):
    Image.new("RGB", (2, 2)).save(tmp_path / "private.png")
    (tmp_path / "mesh").mkdir()
    for texture in ("../private.png", tmp_path / "private.png"):
        mesh, (note,) = converted(tmp_path / "mesh", texture)
        write_mesh(mesh, tmp_path / "a.glb")
        assert "private.png" in note
        assert b"PNG" not in (tmp_path / "a.glb").read_bytes()
