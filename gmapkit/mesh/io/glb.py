"""Binary glTF. Its meshes are read as one, placed as the scene shows them."""

from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial

import numpy as np

from gmapkit.mesh.face.units import UNITS
from gmapkit.mesh.io.appearance import Appearance, Material
from gmapkit.mesh.io.conventions import linear_light, srgb_bytes
from gmapkit.mesh.io.gltf import INDEX_BUFFER, MALFORMED, Gltf, Json, valid_gltf
from gmapkit.mesh.io.gltf_geometry import Scene
from gmapkit.mesh.io.gltf_materials import add_materials
from gmapkit.mesh.io.gltf_scene import POINTS, SEAM_COPIES, Part, scene_parts, transformed
from gmapkit.mesh.matching import weld
from gmapkit.mesh.mesh import Document, Mesh
from gmapkit.mesh.normals import vertex_normals


@valid_gltf()
def read(data: bytes) -> Mesh:
    scene = Scene(data)
    uv, colors = scene.attribute("TEXCOORD_0", 2, np.nan), scene.attribute("COLOR_0", 4, 1)
    mesh = Mesh(scene.points[scene.own_points], scene.vertex_ids[scene.triangles])
    if uv is not None and np.isfinite(uv).all():
        mesh.uv, mesh.uv_faces = uv, scene.triangles
    if colors is not None:
        mesh.colors = srgb_bytes(colors[scene.own_points])
    mesh.millimetres_per_unit = UNITS["m"]
    return mesh.with_document(".glb", partial(_rewrite, data), partial(_names, data))


@valid_gltf("The file that it came from is")
def rewritten(mesh: Mesh, file: Document) -> bytes | None:
    """The mesh's own file with its changes. None if it has a layout that is cut in another way."""
    data, layout = file.rewrite(file, mesh.vertices), mesh.layout()
    new_layout, new_colours = not file.has_layout_of(mesh), not file.has_colours_of(mesh)
    if not (new_layout or new_colours):
        return data
    scene = Scene(data)
    if new_layout and not (layout and np.array_equal(layout[1], scene.triangles)):
        return None
    if layout and new_layout:
        for part, uv in zip(scene.parts, scene.split(layout[0][: len(scene.points)]), strict=True):
            _set(part, "TEXCOORD_0", scene.gltf.add(transformed(uv, part.texture, back=True)))
    for part in scene.parts if new_colours else ():
        colours = None if mesh.colors is None else _add_colours(scene.gltf, mesh, part.vertex_ids)
        _set(part, "COLOR_0", colours)
    return scene.gltf.to_bytes()


def _rewrite(data: bytes, file: Document, vertices: np.ndarray) -> bytes:
    if np.array_equal(vertices, file.vertices):
        return data
    scene = Scene(data)
    gltf, changes = scene.gltf, scene.changes(vertices[scene.vertex_ids])
    # The parts of a mesh that share positions are the same vertices, and must go on sharing them.
    edits: dict[tuple[int, str, int], tuple[np.ndarray, list[Part]]] = {}
    for number, (part, change) in enumerate(zip(scene.parts, changes, strict=True)):
        for name, difference in change.items():
            owner = id(part.mesh) if name == "POSITION" else number
            edits.setdefault((owner, name, part.attributes[name]), (difference, []))[1].append(part)
    users = Counter(gltf.storage(old) for _, _, old in edits)
    for (_, name, old), (difference, parts) in edits.items():
        if difference.any():
            values = gltf.read(old).astype(np.float64)
            values[:, :3] += difference
            new = gltf.replace(old, values, shared=users[gltf.storage(old)] > 1)
            for part in parts:
                _set(part, name, new)
    return gltf.to_bytes()


def _names(data: bytes) -> dict[str, np.ndarray]:
    gltf, runs, first = Gltf.parse(data), defaultdict(list), 0
    materials = gltf.json.get("materials", [])
    for part in scene_parts(gltf):
        for primitive in part.primitives:
            end = first + len(part.triangles(gltf, [primitive]))
            owners = [part.node, part.mesh]
            with suppress(*MALFORMED):
                owners.append(dict(materials[primitive["material"]]))
            for name in (owner.get("name") for owner in owners):
                if name and isinstance(name, str):
                    runs[name].append(np.arange(first, end))
            first = end
    return {name: np.unique(np.concatenate(each)) for name, each in runs.items()}


def encode(mesh: Mesh, look: Appearance | None = None) -> bytes:
    """The triangles are sorted by material."""
    mesh = look.laid_on(mesh) if look else mesh
    attributes: Json = {}
    primitive: Json = {"attributes": attributes, "material": 0}
    gltf = Gltf(
        {
            "asset": {"version": "2.0", "generator": "gmapkit"},
            "scene": 0,
            "scenes": [{"nodes": [0]}],
            "nodes": [{"mesh": 0}],
            "meshes": [{"primitives": [primitive]}],
        }
    )
    vertex_ids, triangles = np.arange(len(mesh.vertices)), mesh.faces
    if layout := mesh.layout():
        vertex_ids, triangles, uv = _split_at_seams(mesh, *layout)
        attributes["TEXCOORD_0"] = gltf.add(uv)
        if len(vertex_ids) > len(mesh.vertices):
            primitive["extras"] = {SEAM_COPIES: vertex_ids[len(mesh.vertices) :].tolist()}
    attributes["POSITION"] = gltf.add(mesh.vertices[vertex_ids])
    if mesh.colors is not None:
        attributes["COLOR_0"] = _add_colours(gltf, mesh, vertex_ids)
    plain = Material() if mesh.colors is None else Material(colour=(1, 1, 1, 1))
    slots = np.unique(look.slots).tolist() if look else []
    add_materials(gltf, [look.materials[slot] for slot in slots] if look else [plain])
    if len(triangles):
        normals = vertex_normals(mesh.vertices, mesh.faces)
        normals[~normals.any(axis=1), 2] = 1  # glTF allows unit normals only
        attributes["NORMAL"] = gltf.add(normals[vertex_ids])
        groups = [triangles[look.slots == slot] for slot in slots] if look else [triangles]
        indices = (gltf.add(each.reshape(-1, 1).astype("<u4"), INDEX_BUFFER) for each in groups)
        gltf.json["meshes"][0]["primitives"] = [
            primitive | {"material": slot, "indices": each} for slot, each in enumerate(indices)
        ]
    else:
        primitive["mode"] = POINTS
    return gltf.to_bytes()


def _split_at_seams(
    mesh: Mesh, uv: np.ndarray, uv_faces: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points with one uv each, the mesh's vertices first: their vertices, triangles and uvs."""
    count, corners, corner_uv = len(mesh.vertices), mesh.faces.ravel(), uv[uv_faces.ravel()]
    own_uv = np.zeros((count, 2))
    own_uv[corners] = corner_uv
    points = np.r_[np.c_[np.arange(count), own_uv], np.c_[corners, corner_uv]]
    first, group = weld(points)
    return points[first, 0].astype(np.int64), group[count:].reshape(-1, 3), points[first, 1:]


def _add_colours(gltf: Gltf, mesh: Mesh, vertex_ids: np.ndarray) -> int:
    assert mesh.colors is not None
    # Linear bytes would merge the dark shades.
    shorts = np.rint(linear_light(mesh.colors[vertex_ids]) * 65535).astype("<u2")
    return gltf.add(shorts, normalized=True)


def _set(part: Part, name: str, accessor: int | None) -> None:
    for primitive in part.primitives:
        if accessor is None:
            primitive["attributes"].pop(name, None)
        else:
            primitive["attributes"][name] = accessor
