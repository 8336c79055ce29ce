"""A GLB file that holds several shapes of one mesh as named morph targets (shape keys)."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from gmapkit.atomic import PathLike, atomic_path
from gmapkit.errors import InputError
from gmapkit.mesh.face.units import UNITS
from gmapkit.mesh.io.files import GLTF_SUFFIXES, encoded, metres_per_unit
from gmapkit.mesh.io.gltf import Gltf, Json, valid_gltf
from gmapkit.mesh.io.gltf_geometry import Scene
from gmapkit.mesh.io.gltf_packing import as_text
from gmapkit.mesh.io.limits import check_claim
from gmapkit.mesh.mesh import Mesh

MAX_TARGET_ROWS = 50_000_000  # targets times vertices, when they are read


def write_morph_targets(mesh: Mesh, shapes: Mapping[str, np.ndarray], path: PathLike) -> None:
    """Write `mesh`, with a morph target for each of `shapes` (V, 3), whose weights start at 0.

    A mesh read from a GLB file keeps that file's contents, its own morph targets included. Each of
    its parts gets only the targets that move it.
    """
    check_glb_name(path)
    offsets = {name: mesh.with_vertices(v).vertices - mesh.vertices for name, v in shapes.items()}
    save_glb(with_morph_targets(mesh, offsets), path)


def check_glb_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in GLTF_SUFFIXES:
        raise InputError(f"Only a .glb or .gltf file holds morph targets, and {path} is not one.")


def save_glb(gltf: Gltf, path: PathLike) -> None:
    check_glb_name(path)
    with atomic_path(path) as partial:
        data = gltf.to_bytes()
        partial.write_bytes(data if partial.suffix.lower() == ".glb" else as_text(data))


def with_morph_targets(
    mesh: Mesh,
    offsets: Mapping[str, np.ndarray],
    complete: bool = False,
    notes: list[str] | None = None,
) -> Gltf:
    """The mesh's file with these (V, 3) offsets as targets.

    The part that most of them move is the face. It gets those that move nothing at all, or, if
    `complete`, every one: face trackers look for all their names there. Missing textures are added
    to `notes`.
    """
    scale = metres_per_unit(mesh)
    scene = Scene(encoded(mesh.measured(scale * UNITS["m"]), ".glb", notes))
    gltf, targets = scene.gltf, {}
    for name, each in offsets.items():
        changes = scene.changes(scene.points + scale * each[scene.vertex_ids])
        targets[name] = [
            {key: gltf.add_sparse(rows) for key, rows in change.items()}
            if change["POSITION"].any()
            else None
            for change in changes
        ]
    meshes = {id(part.mesh): part.mesh for part in scene.parts}
    moving: dict[int, set[str]] = {key: set() for key in meshes}
    for name, of_parts in targets.items():
        for part, target in zip(scene.parts, of_parts, strict=True):
            moving[id(part.mesh)] |= {name} if target else set()
    face = max(moving, key=lambda key: len(moving[key]))
    moving[face] |= set(targets) if complete else set(targets).difference(*moving.values())

    with valid_targets():
        taken = {name for each in meshes.values() for name in names_of(each)}
        titles = {name: _new_title(name, taken) for name in targets}
        for key, names in moving.items():
            if names:
                _declare_targets(gltf, meshes[key], [titles[n] for n in targets if n in names])
    for index, part in enumerate(scene.parts):
        own = [targets[name][index] for name in targets if name in moving[id(part.mesh)]]
        still = {} if all(own) else {"POSITION": gltf.add_sparse(0 * part.positions)}
        for primitive in part.primitives if own else ():
            primitive["targets"] += [
                {
                    key: rows
                    for key, rows in (target or still).items()
                    if key in primitive["attributes"]
                }
                for target in own
            ]
    return gltf


def read_morph_targets(mesh: Mesh) -> dict[str, np.ndarray]:
    """The (V, 3) offsets of each morph target in the GLB file that `mesh` came from."""
    if not (names := target_names(mesh)):
        return {}
    check_claim(len(names) * len(mesh.vertices), MAX_TARGET_ROWS, "vertices in its morph targets")
    scene, scale = Scene(encoded(mesh, ".glb")), metres_per_unit(mesh)
    offsets = {name: np.zeros_like(mesh.vertices) for name in names}
    with valid_targets():
        for part in scene.parts:
            targets = part.primitives[0].get("targets", ())
            for name, target in zip(names_of(part.mesh), targets, strict=True):
                if "POSITION" in target:
                    rows = scene.gltf.read(target["POSITION"]) @ part.linear.T / scale
                    offsets[name][part.vertex_ids] = np.asarray_chkfinite(rows)
    return offsets


def target_names(mesh: Mesh) -> list[str]:
    if mesh.document is None or mesh.document.suffix != ".glb":
        return []
    with valid_targets():
        parts = Scene(encoded(mesh, ".glb")).parts
        return list(dict.fromkeys(name for part in parts for name in names_of(part.mesh)))


def names_of(mesh: Json) -> list[str]:
    """A name for each target of a glTF mesh. They are a convention, so some files have none."""
    count = len(mesh["primitives"][0].get("targets", ()))
    names = [str(name) for name in _extras(mesh).get("targetNames", [])][:count]
    return names + [f"target {index}" for index in range(len(names), count)]


def valid_targets() -> AbstractContextManager[None]:
    return valid_gltf("The mesh's own morph targets are")


def _extras(mesh: Json) -> Json:
    """glTF allows any value there, and the names need an object."""
    extras = mesh.get("extras", {})
    return extras if isinstance(extras, dict) else {"extras": extras}


def _new_title(name: str, taken: set[str]) -> str:
    while name in taken:
        name += " (new)"
    taken.add(name)
    return name


def _declare_targets(gltf: Gltf, mesh: Json, names: list[str]) -> None:
    """Lengthen every list that has an entry for each of the mesh's targets."""
    for primitive in mesh["primitives"]:
        primitive["targets"] = list(primitive.get("targets", ()))
    known, zeros = names_of(mesh), [0] * len(names)
    mesh["weights"] = mesh.get("weights", [0] * len(known)) + zeros
    mesh["extras"] = _extras(mesh) | {"targetNames": known + names}

    nodes = gltf.json.get("nodes", [])
    showing = {
        index
        for index, node in enumerate(nodes)
        if "mesh" in node and gltf.json["meshes"][node["mesh"]] is mesh
    }
    for index in showing:
        if "weights" in nodes[index]:
            nodes[index]["weights"] = nodes[index]["weights"] + zeros
    for animation in gltf.json.get("animations", ()):
        for channel in animation["channels"]:
            if channel["target"]["path"] == "weights" and channel["target"].get("node") in showing:
                sampler = animation["samplers"][channel["sampler"]]
                keys = gltf.read(sampler["output"]).reshape(-1, len(known))
                longer = np.pad(keys, ((0, 0), (0, len(names)))).reshape(-1, 1)
                # Other nodes may share the sampler, so the longer one is a copy.
                channel["sampler"] = len(animation["samplers"])
                animation["samplers"].append(sampler | {"output": gltf.add(longer, target=None)})
