import numpy as np
from PIL import Image

from gmapkit import Mesh, read_mesh, write_mesh
from gmapkit.mesh.io.colours import UNPAINTED, colours_at

SQUARES = """mtllib m.mtl
v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv 2 0 0\nv 2 1 0
vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1
usemtl plain
f 2/1 5/2 6/3 3/4
usemtl skin
f 1/1 2/2 3/3 4/4
"""
POINTS = np.array([[0.2, 0.8, 0.1], [0.8, 0.8, 0], [0.2, 0.2, 0], [0.8, 0.2, 0], [1.5, 0.5, 0]])
PIXELS = np.arange(12, dtype=np.uint8).reshape(2, 2, 3) * 20


def test_textures_of_obj_and_glb_files_are_read_the_right_way_up(tmp_path):
    (path := tmp_path / "scan.obj").write_text(SQUARES)
    (tmp_path / "m.mtl").write_text("newmtl plain\nnewmtl skin\nmap_Kd skin.png\n")
    colours, (note,) = colours_at(read_mesh(path), POINTS)
    assert colours is None
    assert "skin.png" in note

    Image.fromarray(PIXELS).save(tmp_path / "skin.png")
    write_mesh(read_mesh(path), tmp_path / "scan.glb")
    write_mesh(read_mesh(tmp_path / "scan.glb"), tmp_path / "far" / "again.obj")
    for file in (path, tmp_path / "scan.glb", tmp_path / "far" / "again.obj"):
        colours, notes = colours_at(read_mesh(file), POINTS)
        assert (colours.tolist(), notes) == ([*PIXELS.reshape(4, 3).tolist(), [UNPAINTED] * 3], [])


def test_a_cloud_gives_its_nearest_points_colour():
    cloud = Mesh(np.r_[[[np.nan] * 3], POINTS[:3]], colors=PIXELS.reshape(4, 3))
    colours = colours_at(cloud, POINTS[:3] + 0.01)[0]
    assert colours.tolist() == cloud.colors[1:].tolist()
