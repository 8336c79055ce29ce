"""Small good files of every kind, for `bad_input.py` to spoil. All are synthetic."""

import json
from pathlib import Path

import DracoPy
import h5py
import igl
import meshopt
import numpy as np
import torch
from PIL import Image

import gmapkit
from gmapkit.data.synthetic import FaceGenerator
from gmapkit.mesh.io import SUFFIXES
from gmapkit.mesh.io.gltf import Gltf
from gmapkit.mesh.io.gltf_packing import DRACO, MESHOPT
from gmapkit.mesh.registration import register
from gmapkit.models.paper import import_published as published
from gmapkit.models.paper.generator import Generator

TRIANGLES, SUBJECTS = 1500, 6


def write_good_files(folder: Path) -> None:
    generator, rng = FaceGenerator(), np.random.default_rng(0)
    whole = generator.template
    _, faces, _, kept = igl.decimate(whole.vertices, whole.faces, TRIANGLES)
    rows = ["path,subject,expression,age"]
    for number in range(SUBJECTS):
        person = generator.identity(rng)
        for expression in ("neutral", "smile"):
            face = gmapkit.Mesh(generator.face(person, expression)[kept], faces)
            gmapkit.write_mesh(face, folder / "data" / f"{number}{expression}.ply")
            rows.append(f"{number}{expression}.ply,p{number},{expression},{person.age}")
    (folder / "data" / "labels.csv").write_text("\n".join(rows) + "\n")
    for suffix in SUFFIXES:
        gmapkit.write_mesh(face, folder / f"face{suffix}")
    _write_packings(face, folder)

    x, y, z = face.vertices.T
    marks = [z.argmax(), x.argmin(), x.argmax(), y.argmin(), y.argmax()]
    texts = {
        "points.csv": ["vertex,x,y,z", *(f"{i},{x[i]:.2f},{y[i]:.2f},{z[i]:.2f}" for i in marks)],
        "named.csv": ["name,x,y,z", f"nose_tip,{x[marks[0]]:.2f},{y[marks[0]]:.2f},{z.max():.2f}"],
        "curves.csv": ["Timecode,JawOpen,EyeBlinkLeft", "10:00:00:59.5,0,1", "10:00:01:00.5,0.5,0"],
        "pins.csv": ["vertex,u,v", f"{marks[0]},0.5,0.5"],
        "indices.txt": map(str, np.flatnonzero(y > y.min() + 10)),
    }
    for name, lines in texts.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    gmapkit.write_morph_targets(face, {"wide": 1.1 * face.vertices}, folder / "donor.glb")
    np.save(folder / "weights.npy", rng.random(len(x)))

    gmap = gmapkit.build_map(face, 32, crop="none")
    gmap.save(folder / "face.gmap")
    for recipe in ("residual", "paper"):
        small = {"steps": 2, "width": 2, "batch_size": 2, "checkpoint_seconds": 0}
        small |= {"validation_share": 0}  # unchecked, the GAN is kept
        gmapkit.train(folder / "data", folder / recipe, gmap=gmap, recipe=recipe, **small)
    _write_published(folder / "published", rng)
    # This leaves the template prepared, for every fork.
    register(face, gmapkit.load_model(folder / "residual").template, accept_poor=True)


def _write_packings(face: gmapkit.Mesh, folder: Path) -> None:
    """The face with a texture, with its buffer apart, and compressed in both ways."""
    uv = (face.vertices[:, :2] - face.vertices[:, :2].min()) / np.ptp(face.vertices)
    gmapkit.write_mesh(face.with_layout(uv), obj := folder / "textured" / "face.obj")
    obj.write_text(f"mtllib face.mtl\nusemtl skin\n{obj.read_text()}")
    obj.with_suffix(".mtl").write_text("newmtl skin\nKd 1 1 1\nd 1\nmap_Kd -s 1 1 1 face.png\n")
    Image.linear_gradient("L").save(obj.with_suffix(".png"))
    gmapkit.write_mesh(gmapkit.read_mesh(obj), folder / "textured.gltf")

    apart, by_meshopt, by_draco = (Gltf.parse((folder / "face.glb").read_bytes()) for _ in range(3))
    (folder / "apart").mkdir()
    apart.json["buffers"][0]["uri"] = "face.bin"
    (folder / "apart" / "face.bin").write_bytes(apart.buffer)
    (folder / "apart" / "face.gltf").write_text(json.dumps(apart.json))

    views = by_meshopt.json["bufferViews"]
    for index, accessor in enumerate(by_meshopt.json["accessors"]):
        rows = by_meshopt.read(index)
        mode = "TRIANGLES" if accessor["type"] == "SCALAR" else "ATTRIBUTES"
        packed = views.pop(by_meshopt.add_view(meshopt.encode_gltf_buffer(rows, mode)))
        packed |= {"mode": mode, "count": len(rows), "byteStride": rows[0].nbytes}
        views[accessor["bufferView"]]["extensions"] = {MESHOPT[0]: packed}
    (folder / "meshopt.glb").write_bytes(by_meshopt.to_bytes())

    (primitive,) = by_draco.json["meshes"][0]["primitives"]
    del primitive["attributes"]["NORMAL"]
    for accessor in by_draco.json["accessors"]:
        del accessor["bufferView"]
    by_draco.buffer, by_draco.json["bufferViews"] = bytearray(), []
    view = by_draco.add_view(DracoPy.encode(face.vertices, face.faces, preserve_order=True))
    primitive["extensions"] = {DRACO: {"bufferView": view, "attributes": {"POSITION": 0}}}
    (folder / "draco.glb").write_bytes(by_draco.to_bytes())


def _write_published(folder: Path, rng: np.random.Generator) -> None:
    """Random files in the layout of the authors' release."""
    count, size = published.FACE_VERTICES, published.SIZE
    triangles = np.arange(count).reshape(-1, 3)
    gmapkit.write_mesh(gmapkit.Mesh(rng.random((count, 3)), triangles), folder / "3D_template.ply")
    with h5py.File(folder / "grid.hdf5", "w") as file:
        file["gridxy"] = rng.uniform(0, size - 1, (count, 2))
        for axis in "XYZ":
            file[f"I{axis}"] = rng.integers(count, size=(size**2, 1))
            file[f"W{axis}"] = np.full((size**2, 1), 1 / 3)
    with h5py.File(folder / "idx_Convert_TU_Models_FaceScape.mat", "w") as file:
        file["idxConvert"] = np.arange(count)[None] + 1.0
    state = Generator((size, size), published.SCHEMA.width + 2, 2).state_dict()
    names = published._generator_names()
    torch.save(
        {names[name]: weights.normal_() for name, weights in state.items()}, folder / "g_model.pth"
    )
