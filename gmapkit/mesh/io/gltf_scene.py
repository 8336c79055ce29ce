"""The geometry that a glTF scene shows, as parts placed in the world."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gmapkit.mesh.io.conventions import strip_triangles
from gmapkit.mesh.io.gltf import Gltf, Json
from gmapkit.mesh.io.limits import MAX_ELEMENTS, check_claim

POINTS, TRIANGLES, STRIP, FAN = 0, 4, 5, 6
MAX_PRIMITIVES = 100_000
# glTF has one uv a vertex. Writing a seam appends copies, which this list in `extras` undoes.
SEAM_COPIES = "seamCopiesOf"


@dataclass(eq=False)
class Part:
    """The primitives of one placed mesh that share their positions."""

    node: Json
    mesh: Json
    primitives: list[Json]
    matrix: np.ndarray
    positions: np.ndarray
    vertex_ids: np.ndarray  # the vertex of the whole mesh at each of the positions

    @property
    def attributes(self) -> Json:
        return self.primitives[0]["attributes"]

    @property
    def linear(self) -> np.ndarray:
        return self.matrix[:3, :3]

    def triangles(self, gltf: Gltf, primitives: list[Json] | None = None) -> np.ndarray:
        """(F, 3) indices of the positions, counter-clockwise in the world."""
        count, primitives = len(self.positions), primitives or self.primitives
        triangles = np.concatenate([_triangles(gltf, each, count) for each in primitives])
        return triangles[:, ::-1] if np.linalg.det(self.linear) < 0 else triangles


def scene_parts(gltf: Gltf) -> list[Part]:
    """The default scene's parts, in its order. A mesh shown twice is copied in `gltf.json`."""
    placed = list(_placed_meshes(gltf.json))
    shown = [each for node, _ in placed for each in gltf.json["meshes"][node["mesh"]]["primitives"]]
    check_claim(len(shown), MAX_PRIMITIVES, "primitives")
    parts, seen, vertices, stored, corners = [], set(), 0, 0, 0
    for node, matrix in placed:
        mesh = gltf.json["meshes"][node["mesh"]]
        if node["mesh"] in seen:
            node["mesh"], mesh = len(gltf.json["meshes"]), copy.deepcopy(mesh)
            gltf.json["meshes"].append(mesh)
        seen.add(node["mesh"])
        by_positions: dict[int, list[Json]] = {}
        for primitive in mesh["primitives"]:
            if (accessor := primitive["attributes"].get("POSITION")) is not None:
                by_positions.setdefault(accessor, []).append(primitive)
                corners += abs(gltf.json["accessors"][primitive.get("indices", accessor)]["count"])
        check_claim(corners, 6 * MAX_ELEMENTS, "corners")
        for accessor, primitives in by_positions.items():
            stored += gltf.json["accessors"][accessor]["count"]
            check_claim(stored, MAX_ELEMENTS, "vertices")
            positions = gltf.read(accessor).astype(np.float64)
            own = _own_vertices(primitives[0], positions)
            parts.append(Part(node, mesh, primitives, matrix, positions, vertices + own))
            vertices += int(own.max(initial=-1)) + 1
    return parts


def _own_vertices(primitive: Json, positions: np.ndarray) -> np.ndarray:
    extras = primitive.get("extras")
    originals = np.array(extras.get(SEAM_COPIES, []) if isinstance(extras, dict) else [], np.int64)
    own = np.r_[np.arange(len(positions) - len(originals)), originals]
    # Another program may have kept the list and changed the vertices.
    valid = ((originals >= 0) & (originals < len(positions) - len(originals))).all()
    return own if valid and np.array_equal(positions[own], positions) else np.arange(len(positions))


def _placed_meshes(root: Json) -> Iterator[tuple[Json, np.ndarray]]:
    nodes = root.get("nodes", [])
    if not nodes:
        yield from (({"mesh": index}, np.eye(4)) for index in range(len(root.get("meshes", []))))
        return
    if root.get("scenes"):
        tops = root["scenes"][root.get("scene", 0)].get("nodes", [])
    else:
        children = {child for node in nodes for child in node.get("children", ())}
        tops = [index for index in range(len(nodes)) if index not in children]
    waiting, visited = [(index, np.eye(4)) for index in reversed(tops)], set()
    while waiting:
        index, parent = waiting.pop()
        if index in visited:
            raise ValueError(f"node {index} has several parents")
        visited.add(index)
        node = nodes[index]
        matrix = parent @ _local_matrix(node)
        if "mesh" in node:
            # Its joints alone place a skinned mesh, which is read in its bind pose.
            yield node, np.eye(4) if "skin" in node else matrix
        waiting += [(child, matrix) for child in reversed(node.get("children", ()))]


def _local_matrix(node: Json) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], np.float64).reshape(4, 4).T
    x, y, z, w = quaternion = np.array(node.get("rotation", (0, 0, 0, 1)), np.float64)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    rotation = np.eye(3) + 2 * (w * cross + cross @ cross) / (quaternion @ quaternion)
    matrix = np.eye(4)
    matrix[:3, :3] = rotation * np.array(node.get("scale", (1, 1, 1)), np.float64)
    matrix[:3, 3] = node.get("translation", (0, 0, 0))
    return matrix


def _triangles(gltf: Gltf, primitive: Json, count: int) -> np.ndarray:
    indices = np.arange(count)
    if "indices" in primitive:
        indices = gltf.read(primitive["indices"])[:, 0].astype(np.int64)
        if indices.min(initial=0) < 0 or indices.max(initial=0) >= count:
            raise ValueError(f"an index lies outside a primitive's {count} vertices")
    mode = primitive.get("mode", TRIANGLES)
    if mode == TRIANGLES:
        return indices.reshape(-1, 3)
    if mode == STRIP:
        return strip_triangles(indices)
    if mode == FAN:
        return np.stack(np.broadcast_arrays(indices[:1], indices[1:-1], indices[2:]), axis=1)
    return np.empty((0, 3), np.int64)
