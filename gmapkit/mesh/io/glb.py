"""Binary glTF. Its meshes are read as one, placed as the scene shows them."""

import struct
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from gmapkit.errors import InputError
from gmapkit.mesh.io.conventions import byte_colors
from gmapkit.mesh.io.gltf import INDEX_BUFFER, Gltf, Json
from gmapkit.mesh.io.gltf_scene import POINTS, SEAM_COPIES, Part, scene_parts
from gmapkit.mesh.matching import weld
from gmapkit.mesh.mesh import Document, Mesh
from gmapkit.mesh.normals import normal_users, turned_normals, unit_vectors, vertex_normals

# What JSON of the wrong shape raises as it is walked.
MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    struct.error,
)


class Scene:
    """A parsed GLB file, and what moving its vertices does to each of its parts."""

    @np.errstate(all="ignore")  # what is not finite is refused afterwards
    def __init__(self, data: bytes) -> None:
        self.gltf = Gltf.parse(data)
        self.parts = scene_parts(self.gltf)
        if not self.parts:
            raise InputError("Its scene has no mesh.")
        self.vertex_ids = np.concatenate([part.vertex_ids for part in self.parts])
        self._ends = np.cumsum([len(part.positions) for part in self.parts])
        self.points = np.concatenate(
            [part.positions @ part.linear.T + part.matrix[:3, 3] for part in self.parts]
        )
        self.triangles = np.concatenate(
            [
                part.triangles(self.gltf) + end - len(part.positions)
                for part, end in zip(self.parts, self._ends, strict=True)
            ]
        )
        self.normals = self.attribute("NORMAL", 3, missing=0)

    @np.errstate(invalid="ignore")
    def attribute(self, name: str, width: int, missing: float) -> np.ndarray | None:
        """An attribute at every point, if any part has it."""
        if not any(name in part.attributes for part in self.parts):
            return None
        values = np.full((len(self.points), width), missing, np.float64)
        for part, rows in zip(self.parts, np.split(values, self._ends[:-1]), strict=True):
            if name in part.attributes:
                stored = self.gltf.read(part.attributes[name])[:, :width]
                rows[:, : stored.shape[1]] = stored
                if name == "TEXCOORD_0":
                    transform = part.texture_transform(self.gltf)
                    rows[:] = rows @ transform[:, :2].T + transform[:, 2]
        return values

    @np.errstate(invalid="ignore")
    def changes(self, points: np.ndarray) -> list[dict[str, np.ndarray]]:
        """What to add to each part's POSITION and NORMAL to take the scene's points to `points`."""
        changes = [
            {"POSITION": moved @ np.linalg.pinv(part.linear).T}
            for part, moved in zip(self.parts, self._split(points - self.points), strict=True)
        ]
        if self.normals is None:
            return changes
        local, (world, users) = self._split(self.normals), self._shading
        turned = turned_normals(world, *users, self.triangles, self.points, points)
        for part, change, old, new, differs in zip(
            self.parts,
            changes,
            local,
            self._split(turned),
            self._split(turned != world),
            strict=True,
        ):
            if "NORMAL" in part.attributes:
                difference = unit_vectors(new @ part.linear) - old
                change["NORMAL"] = np.where(differs.any(axis=1, keepdims=True), difference, 0)
        return changes

    @cached_property
    def _shading(self) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """The normals in the world, and which of them turn as one."""
        assert self.normals is not None
        local = zip(self.parts, self._split(self.normals), strict=True)
        world = np.concatenate([n @ np.linalg.pinv(part.linear) for part, n in local])
        return world, normal_users(world, self.points, self.triangles)

    def _split(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, self._ends[:-1])


def _rewrite(data: bytes, file: Document, vertices: np.ndarray) -> bytes:
    if np.array_equal(vertices, file.vertices):
        return data
    scene = Scene(data)
    gltf, changes = scene.gltf, scene.changes(vertices[scene.vertex_ids])
    edits = [
        (part, name, change[name])
        for part, change in zip(scene.parts, changes, strict=True)
        for name in change
    ]
    users = Counter(gltf.storage(part.attributes[name]) for part, name, _ in edits)
    for part, name, difference in edits:
        if difference.any():
            old = part.attributes[name]
            shared = users[gltf.storage(old)] > 1
            _point_at(part, name, gltf.replace(old, gltf.read(old) + difference, shared))
    return gltf.to_bytes()


def read(data: bytes) -> Mesh:
    try:
        scene = Scene(data)
        uv, colors = scene.attribute("TEXCOORD_0", 2, np.nan), scene.attribute("COLOR_0", 4, 1)
        own = np.unique(scene.vertex_ids, return_index=True)[1]
        mesh = Mesh(scene.points[own], scene.vertex_ids[scene.triangles])
    except InputError:
        raise
    except MALFORMED as error:
        raise InputError(f"It is not valid glTF ({error!r}). Export it again.") from error
    if uv is not None and np.isfinite(uv).all():
        mesh.uv, mesh.uv_faces = uv, scene.triangles
    if colors is not None:
        mesh.colors = byte_colors(colors[own], 1)
    return mesh.with_document(".glb", partial(_rewrite, data), partial(_names, data))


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


def encode(mesh: Mesh, slots: np.ndarray | None = None) -> bytes:
    """Triangles of equal (F,) `slots` get a material of their own, in the order of those."""
    skin = {"baseColorFactor": [0.8, 0.8, 0.8, 1], "metallicFactor": 0, "roughnessFactor": 0.6}
    attributes: Json = {}
    primitive: Json = {"attributes": attributes, "material": 0}
    gltf = Gltf(
        {
            "asset": {"version": "2.0", "generator": "gmapkit"},
            "scene": 0,
            "scenes": [{"nodes": [0]}],
            "nodes": [{"mesh": 0}],
            "meshes": [{"primitives": [primitive]}],
            "materials": [{"pbrMetallicRoughness": skin, "doubleSided": True}],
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
        rgba = np.c_[mesh.colors, np.full(len(mesh.colors), 255)][vertex_ids, :4]
        attributes["COLOR_0"] = gltf.add(rgba.astype(np.uint8), normalized=True)
    if len(triangles):
        normals = vertex_normals(mesh.vertices, mesh.faces)
        normals[~normals.any(axis=1), 2] = 1  # glTF allows unit normals only
        attributes["NORMAL"] = gltf.add(normals[vertex_ids])
        groups = [triangles] if slots is None else [triangles[slots == s] for s in np.unique(slots)]
        indices = (gltf.add(each.reshape(-1, 1).astype("<u4"), INDEX_BUFFER) for each in groups)
        gltf.json["materials"] *= len(groups)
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


def _point_at(part: Part, name: str, accessor: int) -> None:
    old = part.attributes[name]
    for primitive in part.primitives:
        if primitive["attributes"].get(name) == old:
            primitive["attributes"][name] = accessor
