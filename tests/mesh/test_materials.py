import numpy as np
import pytest
import trimesh
from PIL import Image

from gmapkit import read_mesh, write_mesh

OBJ = """mtllib my head.mtl
v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv 0 0 1\nvt 0 0\nvt 1 1
o Head
usemtl skin\nf 1/1 2/2 3/1 4/2
usemtl paint\nf 1/1 2/2 5/1
g Nose
usemtl skin\nf 2/2 3/1 5/1
"""


def textured(folder, texture):
    folder.mkdir(exist_ok=True)
    (folder / "a.obj").write_text(OBJ)
    library = f"newmtl skin\r\nmap_Kd {texture}\r\nnewmtl paint\r\nKd 1 0 0\r\n"
    (folder / "my head.mtl").write_text(library)
    return read_mesh(folder / "a.obj")


def texture_in(path):
    """The first pixel of each texture that another reader finds."""
    found = set()
    for part in trimesh.load_scene(path).geometry.values():
        material = getattr(part.visual, "material", None)
        if image := getattr(material, "image", None) or getattr(material, "baseColorTexture", None):
            found.add(image.convert("RGB").getpixel((0, 0)))
    return found


def paint(path, colour=(9, 99, 199)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (2, 2), colour).save(path)


def files_in(folder):
    return {str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "texture",
    ["maps/my skin.bmp", "-s 1 1 1 -clamp on maps/my skin.bmp", r"C:\art\Maps\My Skin.BMP"],
)
def test_another_reader_finds_the_colours_and_texture(tmp_path, texture):
    paint(tmp_path / "maps" / "my skin.bmp")
    mesh = textured(tmp_path, texture)
    assert not write_mesh(mesh, tmp_path / "a.glb")
    parts = {p.visual.material.name: p for p in trimesh.load(tmp_path / "a.glb").geometry.values()}
    assert (len(parts["skin"].faces), len(parts["paint"].faces)) == (3, 1)
    assert parts["skin"].visual.material.baseColorTexture.getpixel((0, 0))[:3] == (9, 99, 199)
    assert parts["paint"].visual.material.baseColorFactor.tolist() == [255, 0, 0, 255]
    names = {name: mesh.faces[rows].tolist() for name, rows in mesh.named_parts().items()}
    assert (names["Nose"], names["paint"], len(names["Head"])) == ([[1, 2, 4]], [[0, 1, 4]], 4)
    assert np.array_equal(read_mesh(tmp_path / "a.glb").vertices, mesh.vertices)

    assert not write_mesh(mesh, tmp_path / "out" / "b.obj")
    assert files_in(tmp_path / "out") == {"b.obj", "my head.mtl", "maps/my skin.bmp"}
    assert (tmp_path / "out" / "b.obj").read_text() == OBJ
    assert "maps/my skin.bmp" in (tmp_path / "out" / "my head.mtl").read_text()


@pytest.mark.parametrize("last", [".obj", ".ply", ".glb", ".gltf"])
@pytest.mark.parametrize("first", [".obj", ".ply", ".glb", ".gltf"])
def test_a_texture_survives_every_conversion_and_move(tmp_path, first, last):
    paint(tmp_path / "skin.png")
    textured(tmp_path, "skin.png")
    (tmp_path / "a.obj").write_text(OBJ.replace("paint", "skin").replace("2/2 3/1 4/2", "2/2 3/1"))
    write_mesh(read_mesh(tmp_path / "a.obj"), tmp_path / "one" / f"b{first}")
    write_mesh(read_mesh(tmp_path / "one" / f"b{first}"), tmp_path / "two" / f"c{last}")
    assert texture_in(tmp_path / "two" / f"c{last}") == {(9, 99, 199)}


def test_results_whose_textures_share_a_name_keep_their_own(tmp_path):
    paint(tmp_path / "out" / "skin.png", (1, 1, 1))
    for shade in (50, 100, 50):
        paint(tmp_path / str(shade) / "skin.png", (shade,) * 3)
        write_mesh(textured(tmp_path / str(shade), "skin.png"), tmp_path / "out" / f"{shade}.obj")
    for shade in (50, 100):
        assert texture_in(tmp_path / "out" / f"{shade}.obj") == {(shade,) * 3}
    assert Image.open(tmp_path / "out" / "skin.png").getpixel((0, 0)) == (1, 1, 1)
    assert len(files_in(tmp_path / "out")) == 7


def test_an_edited_layout_keeps_the_materials(tmp_path):
    paint(tmp_path / "skin.png")
    mesh = textured(tmp_path, "skin.png")
    mesh.uv *= 0.5
    write_mesh(mesh, path := tmp_path / "out" / "b.obj")
    again = read_mesh(path)
    np.testing.assert_allclose(again.uv[again.uv_faces], mesh.uv[mesh.uv_faces])
    assert texture_in(path) == {(9, 99, 199)}
    assert again.named_parts()["paint"].tolist() == [2]


@pytest.mark.parametrize("suffix", [".obj", ".glb"])
def test_only_pictures_within_the_meshs_folder_are_copied(tmp_path, suffix):
    paint(tmp_path / "private.png")
    (folder := tmp_path / "mesh").mkdir()
    (folder / "link.png").symlink_to(tmp_path / "private.png")
    (folder / "notes.txt").write_bytes((tmp_path / "private.png").read_bytes())
    for texture in ("../private.png", str(tmp_path / "private.png"), "link.png", "notes.txt"):
        (note,) = write_mesh(textured(folder, texture), tmp_path / "out" / f"a{suffix}")
        assert texture[:20] in note
        assert not any(b"PNG" in file.read_bytes() for file in (tmp_path / "out").iterdir())
