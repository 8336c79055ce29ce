import io
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import igl
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from gmapkit import InputError, Mesh, _mesh_native, read_mesh, write_mesh
from gmapkit.mesh.io import SUFFIXES, files
from gmapkit.mesh.mesh import Polygons

HOUSE = np.array([[0, 0, 0], [2, 0, 0], [2, 2, 0], [0, 2, 0], [1, 3, 0.5], [9, 9, 9]])
HOUSE_FACES = [[0, 1, 2], [0, 2, 3], [3, 2, 4]]

OBJ = """# a house, v 1 2 3
mtllib house.mtl
o house
v 0 0 0 1 0 0
v 2.000 0 0 0 1 0
v 2 2e0 0 0 0 1
g roof
v 0 +2 0 1 1 1  # eaves
v 1 3 .5 0.2 0.2 0.2
v 9 9 9 0 0 0
vt 0 0
vt 1 0
vt 1 0.75
vt 0 0.75
vt 0.5 1
vn 0 0 1
vn 0 -0.447214 0.894427
usemtl wall
s off
f 1/1/1 2/2/1 3/3/1 4/4/1
usemtl tiles
f -3/4/2 -4/3/-1 -2/-1/2
l 1 6
"""
PLY = """ply
format ascii 1.0
comment TextureFile house.png
element vertex 6
property float quality
property double x
property double y
property double z
element face 2
property list uchar int vertex_indices
property uchar flags
element camera 1
property float focal
end_header
7 0 0 0
7 2 0 0
7 2 2 0
7 0 2 0
7 1 3 0.5
7 9 9 9
4 0 1 2 3 1
3 3 2 4 1
35
"""
OFF = """# a house
OFF
6 2 0

0 0 0
2 0 0
2 2 0
0 2 0
1 3 0.5 # ridge
9 9 9
4 0 1 2 3 255 0 0
3 3 2 4
"""
TEXTS = {".obj": OBJ, ".ply": PLY, ".off": OFF}


def binary_ply(order):
    name = {"<": "binary_little_endian", ">": "binary_big_endian"}[order]
    header = PLY[: PLY.index("end_header")].replace("ascii", name) + "end_header\n"
    body = b"".join(struct.pack(order + "f3d", 7, *point) for point in HOUSE)
    body += struct.pack(order + "B4iBB3iBf", 4, 0, 1, 2, 3, 1, 3, 3, 2, 4, 1, 35)
    return header.encode() + body


def saved(folder, suffix, data):
    path = folder / f"mesh{suffix}"
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def rewritten(mesh, vertices, path):
    write_mesh(mesh.with_vertices(vertices), path)
    return path.read_bytes()


@pytest.mark.parametrize("suffix", TEXTS)
@pytest.mark.parametrize(
    "vary",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" ", " \t").replace("\n", " \n"),
        lambda text: text.rstrip(),
        lambda text: text + "\n\n\x1a",
    ],
)
def test_text_is_read_however_it_was_saved_and_changes_only_where_it_moved(tmp_path, suffix, vary):
    path = saved(tmp_path, suffix.upper(), vary(TEXTS[suffix]))
    mesh, original = read_mesh(path), path.read_bytes()
    assert np.array_equal(mesh.vertices, HOUSE)
    assert mesh.faces.tolist() == HOUSE_FACES
    assert rewritten(mesh, HOUSE, path) == original

    moved = HOUSE.copy()
    moved[5] = -0.0625, 9, 12345.5
    assert (
        rewritten(mesh, moved, path)
        == vary(TEXTS[suffix].replace("9 9 9", "-0.0625 9 12345.5")).encode()
    )


def test_obj_contents(tmp_path):
    mesh = read_mesh(saved(tmp_path, ".obj", OBJ.replace("3/3/1 4", "3/3/1 \\\r\n 4")))
    uv, uv_faces = mesh.layout()
    assert uv[uv_faces[2]].tolist() == [[0, 0.25], [1, 0.25], [0.5, 0]]
    assert mesh.colors[[0, 4]].tolist() == [[255, 0, 0], [51, 51, 51]]
    assert mesh.polygons.sizes.tolist() == [4, 3]


def test_obj_normals_follow_their_own_faces(tmp_path):
    path = saved(tmp_path, ".obj", OBJ)
    flat = HOUSE.copy()
    flat[4, 2] = 0
    lines = rewritten(read_mesh(path), flat, path).decode().splitlines()
    changed = [new for old, new in zip(OBJ.splitlines(), lines, strict=True) if old != new]
    assert changed == ["v 1 3 0 0.2 0.2 0.2", "vn 0 0 1"]


@pytest.mark.filterwarnings("error")
def test_normals_that_are_not_numbers_stay_as_they_are(tmp_path):
    path = saved(tmp_path, ".obj", OBJ.replace("vn 0 0 1", "vn inf 0 -nan(ind)"))
    assert b"vn inf 0 -nan(ind)\n" in rewritten(read_mesh(path), HOUSE[:, ::-1], path)


@pytest.mark.parametrize("order", "<>")
def test_binary_ply_with_mixed_polygons(tmp_path, order):
    path = saved(tmp_path, ".ply", binary_ply(order))
    mesh = read_mesh(path)
    assert np.array_equal(mesh.vertices, HOUSE)
    assert mesh.faces.tolist() == HOUSE_FACES
    nine, ten = struct.pack(order + "d", 9), struct.pack(order + "d", 10)
    assert rewritten(mesh, HOUSE + (HOUSE == 9), path) == binary_ply(order).replace(nine, ten)


def test_sixteen_bit_ply_colours(tmp_path):
    names = [*(f"float {axis}" for axis in "xyz"), "ushort red", "ushort green", "ushort blue"]
    header = "ply\nformat ascii 1.0\nelement vertex 1\n" + "".join(f"property {n}\n" for n in names)
    path = saved(tmp_path, ".ply", f"{header}end_header\n0 0 0 65535 32896 0\n".encode())
    assert read_mesh(path).colors.tolist() == [[255, 128, 0]]


def test_ply_triangle_strips(tmp_path):
    text = PLY.replace("face 2", "tristrips 1").replace("list uchar", "list int")
    text = text.replace("4 0 1 2 3 1\n3 3 2 4 1", "9 1 2 0 3 3 -1 3 2 4 1")
    assert read_mesh(saved(tmp_path, ".ply", text)).faces.tolist() == [
        [1, 2, 0],
        [0, 2, 3],
        [3, 2, 4],
    ]


def test_integer_positions_do_not_round_an_edit_away(tmp_path):
    path = saved(tmp_path, ".ply", PLY.replace("double", "int"))
    write_mesh(read_mesh(path).with_vertices(HOUSE + 0.25), path)
    assert np.array_equal(trimesh.load(path, process=False).vertices, HOUSE + 0.25)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        (".obj", {"include_normals": True}),
        (".ply", {"encoding": "ascii", "vertex_normal": True}),
        (".ply", {"encoding": "binary", "vertex_normal": True}),
        (".glb", {"include_normals": True}),
        (".off", {}),
        (".stl", {}),
        (".stl", {"file_type": "stl_ascii"}),
    ],
)
def test_round_trip_through_trimesh(tmp_path, suffix, options):
    ball, path = trimesh.creation.icosphere(2), tmp_path / f"ball{suffix}"
    ball.export(path, **options)
    mesh = read_mesh(path)
    assert np.allclose(mesh.vertices[mesh.faces], ball.triangles, atol=1e-6)
    assert len(mesh.vertices) == len(ball.vertices)

    stretch = np.array([1.5, 1, 0.8])
    write_mesh(mesh.with_vertices(mesh.vertices * stretch), path)
    again = trimesh.load_mesh(path, process=False)
    assert np.allclose(again.triangles, ball.triangles * stretch, atol=1e-6)
    if True in options.values():
        with path.open("rb") as file:
            loaded = trimesh.exchange.load.mesh_loaders[suffix[1:]](file, file_type=suffix[1:])
        stored = next(iter(loaded.get("geometry", {"": loaded}).values()))["vertex_normals"]
        assert np.allclose(stored, trimesh.unitize(ball.vertices / stretch), atol=0.04)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_other_formats_keep_what_they_can_hold(tmp_path, suffix):
    mesh, path = (
        read_mesh(saved(tmp_path, ".obj", OBJ.replace("-3/4/2", "-3/1/2"))),
        tmp_path / f"b{suffix}",
    )
    mesh.document = None
    write_mesh(mesh, path)
    again = read_mesh(path)
    assert np.array_equal(again.vertices, HOUSE[:5] if suffix == ".stl" else HOUSE)
    assert again.faces.tolist() == ([] if suffix == ".npy" else HOUSE_FACES)
    if suffix in (".obj", ".ply", ".off"):
        assert again.polygons.sizes.tolist() == [4, 3]
    if suffix in (".obj", ".ply", ".off", ".glb"):
        assert np.array_equal(again.colors[:, :3], mesh.colors)
    if suffix in (".obj", ".ply", ".glb"):
        assert np.array_equal(again.uv[again.uv_faces], mesh.uv[mesh.uv_faces])


@pytest.mark.parametrize("faces", [HOUSE_FACES, []])
def test_triangles_and_points_are_written_as_binary_ply(tmp_path, faces):
    mesh, path = Mesh(HOUSE, faces, colors=(20 * HOUSE).astype("u1")), tmp_path / "a.ply"
    write_mesh(mesh.with_layout(HOUSE[:, :2] / 16), path)
    assert b"binary_little_endian" in path.read_bytes()
    other = trimesh.load(path, process=False, fix_texture=False, skip_materials=True)
    assert np.array_equal(other.vertices, HOUSE)
    again = read_mesh(path)
    assert np.array_equal(again.colors, mesh.colors)
    if faces:
        assert other.faces.tolist() == faces
        assert np.array_equal(again.uv[again.uv_faces], HOUSE[faces, :2] / 16)


def test_a_new_layout_is_written_with_v_up(tmp_path):
    path = saved(tmp_path, ".obj", OBJ)
    write_mesh(read_mesh(path).with_layout(HOUSE[:, :2] / 10), path)
    assert "vt 0.1 0.7\n" in path.read_text()
    assert "f 1/1 2/2 3/3 4/4\n" in path.read_text()


def test_edits_in_place_are_written(tmp_path):
    path = saved(tmp_path, ".obj", OBJ)
    mesh = read_mesh(path)
    mesh.vertices *= 2
    write_mesh(mesh, path)
    assert np.array_equal(read_mesh(path).vertices, 2 * HOUSE)
    mesh.faces[0] = 0, 1, 5
    write_mesh(mesh, path)
    assert read_mesh(path).faces[0].tolist() == [0, 1, 5]


def test_arrays_keep_their_type_shape_and_neighbours(tmp_path):
    np.savez(tmp_path / "a.npz", V=HOUSE[None].astype("f4"), quads=[[0, 1, 2, 3]], name="house")
    mesh = read_mesh(tmp_path / "a.npz")
    assert mesh.faces.tolist() == HOUSE_FACES[:2]
    write_mesh(mesh.with_vertices(HOUSE + 1), tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as arrays:
        assert arrays["V"].dtype == "f4"
        assert np.array_equal(arrays["V"], HOUSE[None] + 1)
        assert arrays["name"] == "house"


@given(
    sizes=st.lists(st.integers(3, 6), min_size=1, max_size=8),
    unit=st.sampled_from([1e-6, 1e-3, 1, 1e3, 1e12]),
    far=st.sampled_from([0, 1e4]),
    suffix=st.sampled_from([".obj", ".ply", ".off"]),
)
def test_any_polygons_at_any_scale_survive(tmp_path_factory, sizes, unit, far, suffix):
    rng = np.random.default_rng(sum(sizes))
    corners = np.concatenate([rng.permutation(9)[:size] for size in sizes])
    mesh = Mesh.from_polygons(
        (rng.normal(size=(9, 3)) + far) * unit, Polygons(np.array(sizes), corners)
    )
    path = tmp_path_factory.getbasetemp() / f"any{suffix}"
    write_mesh(mesh, path)
    again = read_mesh(path)
    assert np.abs(again.vertices - mesh.vertices).max() < 1e-6 * unit
    assert again.polygons.sizes.tolist() == sizes
    assert np.array_equal(again.polygons.corners, corners)


@given(
    st.lists(st.floats(-1e15, 1e15), min_size=3, max_size=3), st.sampled_from(["r", "e", "+.3f"])
)
def test_numbers_are_parsed_as_python_parses_them(tmp_path_factory, point, style):
    words = [repr(value) if style == "r" else format(value, style) for value in point]
    for suffix, start in ((".obj", "v "), (".off", "OFF 1 0 0\n")):
        path = saved(tmp_path_factory.getbasetemp(), suffix, start + " ".join(words))
        assert read_mesh(path).vertices[0].tolist() == list(map(float, words))


def npy(array, **options):
    file = io.BytesIO()
    np.save(file, array, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("suffix", "data", "message"),
    [
        (".obj", b"", "empty"),
        (".fbx", OBJ, "FBX. Blender converts"),
        (".obj", OBJ.encode("utf-16"), "UTF-8"),
        (".obj", OBJ.replace("3 .5", "3 0,5"), "Line 9 .* comma"),
        (".obj", OBJ.replace("3 .5", "3 nan"), "Line 9 .* finite"),
        (".obj", OBJ + "f 1 2", "Line 24 .* cut short"),
        (".obj", OBJ + "f 1 2 7", "index 6 .* 6 vertices"),
        (".obj", OBJ + "f 0 1 2", "index -1"),
        (".ply", OBJ, "not a PLY"),
        (".ply", PLY.replace("vertex 6", "vertex 1000000000"), "claims 1,000,000,000"),
        (".ply", binary_ply("<").replace(b"face 2", b"face 4000000000"), "claims 4,000,000,000"),
        (".ply", PLY.replace("vertex 6", "vertex -6"), "claims -6"),
        (".ply", PLY.replace("face 2", "face 1"), "more values than"),
        (".ply", PLY.replace("3 3 2 4", "3e15 3 2 4"), "cut short"),
        (".ply", PLY.replace("3 3 2 4", "3 3 2.5 4"), "Line 22 .* whole number"),
        (".ply", PLY.replace("0.5", "0,5"), "Line 19 .* comma"),
        (".ply", PLY.replace("double y", "quad y"), "quad y"),
        (".ply", binary_ply(">")[:-8], "cut short"),
        (".off", OFF.replace("6 2", "1000000000 2"), "claims 1,000,000,000"),
        (".off", OFF.replace("3 3 2 4", "3 3 2"), "Line 12 .* too few"),
        (".stl", bytes(80) + struct.pack("<I", 10**9) + bytes(50), "claims 1,000,000,000"),
        (".stl", "solid a\nfacet normal 0 0 1\n", "cut short"),
        (".npy", npy(HOUSE).replace(b"(6, 3), }" + b" " * 9, b"(1000000000, 3), }"), "claims"),
        (".npy", npy(np.array([{}]), allow_pickle=True), "array of numbers"),
        (".npy", npy(HOUSE.T), r"\(3, 6\)"),
        (".npy", npy(HOUSE * np.nan), "not finite"),
        (".npz", npy(HOUSE), "not a NumPy archive"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_bad_files_are_refused_with_the_cause(tmp_path, suffix, data, message):
    with pytest.raises(InputError, match=f"(?s)mesh{suffix}.*{message}"):
        read_mesh(saved(tmp_path, suffix, data))


def test_sizes_past_the_limit_are_refused_before_they_are_read(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("vertices.npy", npy(np.zeros((1000, 3))))
    monkeypatch.setattr("gmapkit.mesh.io.npz.MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to"):
        read_mesh(tmp_path / "a.npz")
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="limit is 10"):
        read_mesh(tmp_path / "a.npz")


def sample_files(folder):
    mesh = read_mesh(saved(folder, ".obj", OBJ))
    samples = [(suffix, text.encode()) for suffix, text in TEXTS.items()]
    samples += [(suffix, files.encoded(mesh, suffix)) for suffix in SUFFIXES[1:]]
    text_stl = trimesh.Trimesh(HOUSE, HOUSE_FACES).export(file_type="stl_ascii").encode()
    return [*samples, (".ply", binary_ply(">")), (".stl", text_stl)]


def damaged(data, rng):
    start = rng.integers(len(data))
    word = rng.choice([b"", b"-", b"9", b"0", b" ", b"\n", b"\xff", b"1e400", b"99999999999", b"/"])
    return [
        data[:start],
        data[:start] + bytes([rng.integers(256)]) + data[start + 1 :],
        data[:start] + word + data[start + len(word) :],
        data[:start] + word + data[start + rng.integers(4) :],
    ][rng.integers(4)]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_damaged_files_are_refused_or_work(tmp_path, tries=120):
    rng, refused, worked = np.random.default_rng(0), 0, 0
    for suffix, data in sample_files(tmp_path):
        for _ in range(tries):
            try:
                mesh = read_mesh(saved(tmp_path, suffix, damaged(data, rng)))
                written = files.encoded(mesh.with_vertices(mesh.vertices * (0.5, 1, 1)), suffix)
            except InputError:
                refused += 1
            else:
                assert len(read_mesh(saved(tmp_path, suffix, written)).faces) == len(mesh.faces)
                worked += 1
    assert refused > 4 * tries
    assert worked > tries


def test_real_files_agree_with_other_readers(reference_data):
    path = reference_data / "meshes" / "ict_generic_neutral_mesh.obj"
    mesh, (vertices, faces) = read_mesh(path), igl.read_triangle_mesh(path)
    assert np.array_equal(mesh.vertices, vertices)
    assert np.array_equal(mesh.faces, faces)
    path = reference_data / "meshes" / "facescape_topology_head.ply"
    mesh, other = read_mesh(path), trimesh.load_mesh(path, process=False)
    assert np.allclose(mesh.vertices, other.vertices, atol=1e-4)
    assert np.array_equal(mesh.faces, other.faces)


@pytest.mark.parametrize("word", ["-1.#IND00", "1.#INF", "1.#QNAN0"])
def test_microsofts_words_for_what_is_not_finite_are_no_comment(tmp_path, word):
    (tmp_path / "a.obj").write_text(f"v 0 0 {word}\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    with pytest.raises(InputError):
        read_mesh(tmp_path / "a.obj")
    columns = "".join(f"property float {name}\n" for name in ("nx", "ny", "nz", "x", "y", "z"))
    header = f"ply\nformat ascii 1.0\nelement vertex 2\n{columns}end_header\n"
    (tmp_path / "a.ply").write_text(f"{header}{word} {word} {word} 1 2 3\n0 0 1 4 5 6\n")
    assert read_mesh(tmp_path / "a.ply").vertices.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_a_ply_with_positions_of_two_types_keeps_its_other_properties(tmp_path):
    names = {"x": "<f4", "y": "<f8", "z": "<f4", "quality": "<f4"}
    names |= {f"diffuse_{name}": "u1" for name in ("red", "green", "blue")}
    types = {"<f4": "float", "<f8": "double", "u1": "uchar"}
    header = "ply\nformat binary_little_endian 1.0\nelement vertex 2\n"
    header += "".join(f"property {types[t]} {name}\n" for name, t in names.items()) + "end_header\n"
    rows = np.array([(1, 2, 3, 0.5, 10, 20, 30), (4, 5, 6, 0.25, 1, 2, 3)], list(names.items()))
    mesh = read_mesh(saved(tmp_path, ".ply", header.encode() + rows.tobytes()))
    assert mesh.colors.tolist() == [[10, 20, 30], [1, 2, 3]]
    write_mesh(mesh.with_vertices(mesh.vertices + 0.1), tmp_path / "b.ply")
    for axis in "xyz":
        rows[axis] = rows[axis].astype(float) + 0.1
    assert (tmp_path / "b.ply").read_bytes() == header.encode() + rows.tobytes()


@pytest.mark.parametrize(
    ("keyword", "rest"),
    [
        ("CSTOFF", "10 20 30 255 .5 .25"),
        ("NCOFF", "10 20 30 255 0 0 1"),
        ("NCSTOFF", "10 20 30 255 0 0 1 .5 .25"),
        ("STCNOFF", "0 0 1 10 20 30 255 .5 .25"),
    ],
)
def test_off_as_meshlab_and_geomview_write_it(tmp_path, keyword, rest):
    lines = [keyword, "3 1 0", *(f"{p} {rest}" for p in ("0 0 0", "1 0 0", "0 1 0")), "3 0 1 2"]
    mesh = read_mesh(saved(tmp_path, ".off", "\n".join(lines).encode()))
    assert mesh.colors.tolist() == [[10, 20, 30]] * 3
    assert "ST" not in keyword or mesh.uv.tolist() == [[0.5, 0.75]] * 3
    write_mesh(mesh.with_vertices(mesh.vertices[:, [0, 2, 1]]), tmp_path / "b.off")
    written = np.array((tmp_path / "b.off").read_text().splitlines()[2].split()[3:], float)
    assert written.tolist() == [float(word) for word in rest.replace("0 0 1", "0 -1 0").split()]


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".glb", ".gltf"])
def test_edits_to_the_layout_and_colours_are_written(tmp_path, suffix):
    mesh = Mesh(np.eye(3), [[0, 1, 2]], colors=np.full((3, 3), 7, np.uint8))
    write_mesh(mesh.with_layout(np.eye(3, 2)), path := tmp_path / f"a{suffix}")
    for name, value in [("uv", 0.25), ("colors", 99)]:
        mesh = read_mesh(path)
        getattr(mesh, name)[1] = value
        write_mesh(mesh, path)
        np.testing.assert_allclose(getattr(read_mesh(path), name), getattr(mesh, name))
    for wrong in (np.full((3, 3), 0.5), np.ones((2, 3), int), np.full((3, 3), 300)):
        mesh.colors = wrong
        with pytest.raises(InputError, match="0 to 255"):
            write_mesh(mesh, path)


def test_reading_a_mesh_loads_neither_torch_nor_the_kernels_that_need_its_openmp(tmp_path):
    code = "import sys, gmapkit; gmapkit.read_mesh(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", code, saved(tmp_path, ".obj", b"v 0 0 0")]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "gmapkit._native"} & set(loaded)
    assert b"libgomp" not in Path(_mesh_native.__file__).read_bytes()


def test_a_point_clouds_normals_follow_its_surface(tmp_path):
    points, scale = trimesh.creation.icosphere(4).vertices, np.array([1.5, 1, 0.8])
    lines = [f"{word} {x} {y} {z}\n" for word in ("v", "vn") for x, y, z in points]
    mesh = read_mesh(saved(tmp_path, ".obj", "".join(lines).encode()))
    write_mesh(mesh.with_vertices(points * scale), tmp_path / "b.obj")
    normals = np.loadtxt(tmp_path / "b.obj", usecols=(1, 2, 3))[len(points) :]
    np.testing.assert_allclose(normals, trimesh.unitize(points / scale), atol=0.04)
