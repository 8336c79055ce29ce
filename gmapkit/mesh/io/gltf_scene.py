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
    """The primitives of one placed mesh that share all their attributes."""

    node: Json
    mesh: Json
    primitives: list[Json]
    matrix: np.ndarray
    positions: np.ndarray
    vertex_ids: np.ndarray  # the vertex of the whole mesh at each of the positions
    texture: Json  # how its material uses the first layout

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
    placed = list(_placed_meshes(gltf))
    shown = [each for node, _ in placed for each in gltf.json["meshes"][node["mesh"]]["primitives"]]
    check_claim(len(shown), MAX_PRIMITIVES, "primitives")
    parts, seen, vertices, stored, corners = [], set(), 0, 0, 0
    for node, matrix in placed:
        mesh = gltf.json["meshes"][node["mesh"]]
        if node["mesh"] in seen:
            node["mesh"], mesh = len(gltf.json["meshes"]), copy.deepcopy(mesh)
            gltf.json["meshes"].append(mesh)
        seen.add(node["mesh"])
        by_positions: dict[int, dict[str, list[Json]]] = {}
        for primitive in mesh["primitives"]:
            if (accessor := primitive["attributes"].get("POSITION")) is not None:
                transform = _texture_of(gltf, primitive).get("extensions")
                rest = repr((sorted(primitive["attributes"].items()), transform))
                by_positions.setdefault(accessor, {}).setdefault(rest, []).append(primitive)
                corners += abs(gltf.json["accessors"][primitive.get("indices", accessor)]["count"])
        check_claim(corners, 6 * MAX_ELEMENTS, "corners")
        for accessor, groups in by_positions.items():
            stored += len(groups) * gltf.json["accessors"][accessor]["count"]
            check_claim(stored, MAX_ELEMENTS, "vertices")
            positions = gltf.read(accessor).astype(np.float64)
            own = _own_vertices(next(iter(groups.values()))[0], positions)
            for primitives in groups.values():
                texture = _texture_of(gltf, primitives[0])
                parts.append(
                    Part(node, mesh, primitives, matrix, positions, vertices + own, texture)
                )
            vertices += int(own.max(initial=-1)) + 1
    return parts


def colour_texture(material: Json) -> Json:
    return material.get("pbrMetallicRoughness", {}).get("baseColorTexture", {})


def transformed(uv: np.ndarray, texture: Json, back: bool = False) -> np.ndarray:
    """From stored uv to a texture's, which is how quantized uv is expanded."""
    transform = texture.get("extensions", {}).get("KHR_texture_transform", {})
    cos, sin = np.cos(angle := float(transform.get("rotation", 0))), np.sin(angle)
    linear = np.array([[cos, sin], [-sin, cos]]) * np.array(transform.get("scale", 1), float)
    offset = np.array(transform.get("offset", (0, 0)), float)
    return (uv - offset) @ np.linalg.pinv(linear).T if back else uv @ linear.T + offset


def _texture_of(gltf: Gltf, primitive: Json) -> Json:
    slot = primitive.get("material")
    material = {} if slot is None else gltf.json["materials"][slot]
    entries = {**material.get("pbrMetallicRoughness", {}), **material}
    textures = [colour_texture(material), *(v for k, v in entries.items() if k.endswith("Texture"))]
    return next((each for each in textures if each and not each.get("texCoord")), {})


def _own_vertices(primitive: Json, positions: np.ndarray) -> np.ndarray:
    extras = primitive.get("extras")
    originals = np.array(extras.get(SEAM_COPIES, []) if isinstance(extras, dict) else [], np.int64)
    own = np.r_[np.arange(len(positions) - len(originals)), originals]
    # Another program may have kept the list and changed the vertices.
    valid = ((originals >= 0) & (originals < len(positions) - len(originals))).all()
    return own if valid and np.array_equal(positions[own], positions) else np.arange(len(positions))


def _placed_meshes(gltf: Gltf) -> Iterator[tuple[Json, np.ndarray]]:
    root, nodes = gltf.json, gltf.json.get("nodes", [])
    if not nodes:
        yield from (({"mesh": index}, np.eye(4)) for index in range(len(root.get("meshes", []))))
        return
    places = dict(_placed_nodes(root))
    skins = _bind_matrices(gltf, places)
    for index, matrix in places.items():
        if "mesh" in (node := nodes[index]):
            yield node, skins[node["skin"]] if "skin" in node else matrix


def _bind_matrices(gltf: Gltf, places: dict[int, np.ndarray]) -> list[np.ndarray]:
    """What places each skin's meshes in the bind pose. Their own nodes have no say.

    That is not always the identity: quantizing moves each mesh's scale into its skin.
    """
    matrices = []
    at_rest: dict[int, np.ndarray] = {}  # the joints of the skins so far
    for skin in gltf.json.get("skins", []):
        joints, inverses = skin["joints"], np.tile(np.eye(4), (len(skin["joints"]), 1, 1))
        if "inverseBindMatrices" in skin:
            stored = gltf.read(skin["inverseBindMatrices"])[: len(joints)]
            inverses = stored.reshape(-1, 4, 4).swapaxes(1, 2).astype(np.float64)
        # Of a posed skeleton, one joint keeps its place: the first, or one that is shared.
        k = next((k for k, joint in enumerate(joints) if joint in at_rest), 0)
        matrix = at_rest.get(joints[k], places.get(joints[k], np.eye(4))) @ inverses[k]
        matrices.append(matrix)
        at_rest = dict(zip(joints, matrix @ np.linalg.pinv(inverses), strict=True)) | at_rest
    return matrices


def _placed_nodes(root: Json) -> Iterator[tuple[int, np.ndarray]]:
    nodes = root["nodes"]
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
        yield index, matrix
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
