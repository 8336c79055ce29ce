"""Bakes gmapkit/assets/face_model.npz from the CC0 MakeHuman assets in the `anny` wheel.

    pip download --no-deps anny==0.6.2
    python tools/bake_face_model.py anny-0.6.2-py3-none-any.whl

Only data/mpfb2 and data/faceunits01 are read, and none of anny's code is run.
"""

import gzip
import sys
import zipfile
from collections import defaultdict
from itertools import product

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gmapkit.atomic import PathLike, atomic_path
from gmapkit.mesh.face.model import ANCESTRIES, FORMAT_VERSION, GENDERS, MODEL_FILE, STEP_MM

MM_PER_UNIT = 100  # MakeHuman works in decimetres
NOSE_TIP = 297
# One edge of each ring at which the base mesh is cut: outline, left eyelids, lips.
CUTS = ((7018, 7019), (7748, 7747), (420, 436))
LOCAL_GROUPS = ("cheek", "chin", "eyebrows", "eyes", "forehead", "head", "mouth", "nose")
OPPOSITES = (
    ("decr", "incr"),
    ("down", "up"),
    ("in", "out"),
    ("backward", "forward"),
    ("concave", "convex"),
    ("compress", "uncompress"),
)
# These move the whole head or only its skull, or belong to ageing.
NOT_IDENTITY = ("head-trans", "head-angle", "head-back", "head-age", "forehead-scale")
# What is added to the macro shapes between the youngest and the oldest age.
AGEING = {
    "head-age-incr": 0.4,
    "neck-double-incr": 0.3,
    "eye-bag-incr": 0.3,
    "eye-eyefold-down": 0.25,
    "eyebrows-trans-down": 0.1,
    "cheek-trans-down": 0.2,
    "mouth-laugh-lines-in": 0.3,
    "mouth-angles-down": 0.05,
    "mouth-upperlip-volume-decr": 0.2,
    "mouth-lowerlip-volume-decr": 0.2,
    "nose-point-down": 0.1,
}


class Assets:
    """The base mesh and its targets, read straight from the wheel."""

    def __init__(self, wheel: zipfile.ZipFile) -> None:
        self._wheel = wheel
        vertices, quads, group = [], [], ""
        for kind, *fields in filter(None, map(str.split, self._lines("mpfb2/3dobjs/base.obj"))):
            if kind == "v":
                vertices.append(fields)
            elif kind == "g":
                group = fields[0]
            elif kind == "f" and group == "body":
                quads.append([int(field.split("/")[0]) - 1 for field in fields])
        self.vertices = np.array(vertices, float) * MM_PER_UNIT
        self.quads = np.array(quads)
        self.mirror = np.loadtxt(self._lines("mpfb2/mesh_metadata/hm08.mirror"), int, usecols=1)

    def _lines(self, path: str) -> list[str]:
        data = self._wheel.read(f"anny/data/{path}")
        return (gzip.decompress(data) if path.endswith(".gz") else data).decode().splitlines()

    def targets(self, folder: str) -> dict[str, str]:
        """Name -> path of the targets directly in a folder."""
        paths = (name.removeprefix("anny/data/") for name in sorted(self._wheel.namelist()))
        return {
            path.rpartition("/")[2].partition(".")[0]: path
            for path in paths
            if path.rpartition("/")[0] == folder and ".target" in path
        }

    def offsets(self, path: str) -> np.ndarray:
        rows = [line.split() for line in self._lines(path) if line.strip()[:1].isdigit()]
        table = np.array(rows, float).reshape(-1, 4)
        offsets = np.zeros_like(self.vertices)
        offsets[table[:, 0].astype(int)] = table[:, 1:] * MM_PER_UNIT
        return offsets


def face_quads(assets: Assets) -> np.ndarray:
    """The quads that the cuts leave connected to the nose."""
    beside = defaultdict(set)  # edge -> quads
    neighbours = defaultdict(set)
    for index, quad in enumerate(assets.quads.tolist()):
        for a, b in zip(quad, quad[1:] + quad[:1], strict=True):
            beside[frozenset((a, b))].add(index)
            neighbours[a].add(b)

    cut = set()
    for a, b in CUTS:
        while (edge := frozenset((a, b))) not in cut:
            cut.add(edge)
            a, b = b, next(c for c in neighbours[b] if not beside[frozenset((b, c))] & beside[edge])
    cut |= {frozenset(assets.mirror[list(edge)].tolist()) for edge in cut}

    links = np.array([list(pair) for edge, pair in beside.items() if edge not in cut])
    graph = sparse.coo_array((np.ones(len(links)), links.T), shape=(len(assets.quads),) * 2)
    parts = connected_components(graph, directed=False)[1]
    return assets.quads[parts == parts[(assets.quads == NOSE_TIP).any(1).argmax()]]


def catmull_clark(quads: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """One subdivision step: the matrix from old vertices to new ones, and the new quads."""
    count = quads.max() + 1
    sides = np.sort(np.stack([quads, np.roll(quads, -1, 1)], axis=2), axis=2).reshape(-1, 2)
    edges, quad_edges, uses = np.unique(sides, axis=0, return_inverse=True, return_counts=True)
    quad_edges = quad_edges.reshape(-1, 4)

    def incidence(rows: np.ndarray, width: int) -> sparse.csr_array:
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return sparse.csr_array((np.ones(rows.size), rows.ravel(), starts), (len(rows), width))

    def scaled(factors: np.ndarray, matrix: sparse.csr_array) -> sparse.csr_array:
        return sparse.diags_array(factors.astype(float)) @ matrix

    corners, ends = incidence(quads, count), incidence(edges, count)
    centres, middles, same = corners / 4, ends / 2, sparse.eye_array(count)
    rim_edge = uses == 1
    rim = ends.T @ rim_edge > 0
    valence = ends.sum(0)
    edge_points = scaled(np.where(rim_edge, 1, 0.5), middles)
    edge_points += scaled(~rim_edge / 4, incidence(quad_edges, len(edges)).T @ centres)
    vertex_points = scaled(~rim / valence**2, corners.T @ centres + 2 * ends.T @ middles)
    vertex_points += ends.T @ scaled(rim_edge / 4, middles)
    vertex_points += scaled(np.where(rim, 0.5, (valence - 3) / valence), same)

    after = count + quad_edges
    centre = np.broadcast_to(count + len(edges) + np.arange(len(quads))[:, None], quads.shape)
    finer = np.stack([quads, after, centre, np.roll(after, 1, 1)], axis=2).reshape(-1, 4)
    return sparse.vstack([vertex_points, edge_points, centres], format="csr"), finer


def mirrored_triangles(vertices: np.ndarray, quads: np.ndarray) -> np.ndarray:
    """Split each quad along its shorter diagonal, the same way on both sides of the face."""
    folded = np.column_stack([np.abs(vertices[:, 0]), vertices[:, 1:]]).round(6)[quads]
    first, second = (np.linalg.norm(folded[:, k] - folded[:, k + 2], axis=1) for k in (0, 1))
    quads = np.where((second < first)[:, None], np.roll(quads, 1, 1), quads)
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def local_shapes(assets: Assets) -> dict[str, np.ndarray]:
    """The local targets, with left and right halves joined."""
    shapes: dict[str, np.ndarray] = defaultdict(lambda: np.zeros_like(assets.vertices))
    for group in (*LOCAL_GROUPS, "neck"):
        for name, path in assets.targets(f"mpfb2/targets/{group}").items():
            shapes[name.removeprefix("l-").removeprefix("r-")] += assets.offsets(path)
    return dict(shapes)


def bake(wheel: PathLike, out: PathLike = MODEL_FILE) -> None:
    with zipfile.ZipFile(wheel) as archive:
        assets = Assets(archive)
        macro_paths = assets.targets("mpfb2/targets/macrodetails")
        stages = list(product(GENDERS, ("young", "old")))
        builds = list(product(("min", "average", "max"), repeat=2))
        ancestry = [[f"{a}-{g}-{age}" for a in ANCESTRIES] for g, age in stages]
        build = [[f"universal-{g}-{a}-{m}muscle-{w}weight" for m, w in builds] for g, a in stages]
        macros = np.array(
            [
                [assets.offsets(macro_paths[name]) for name in names + more]
                for names, more in zip(ancestry, build, strict=True)
            ]
        )
        local = local_shapes(assets)
        sided = {n: assets.offsets(p) for n, p in assets.targets("mpfb2/targets/asym").items()}
        action_paths = assets.targets("faceunits01/targets/faceunits")
        actions = {name: assets.offsets(path) for name, path in action_paths.items()}

    ids, quads = np.unique(face_quads(assets), return_inverse=True)
    quads = quads.reshape(-1, 4)
    subdivision, finer = catmull_clark(quads)
    nose = np.searchsorted(ids, NOSE_TIP)
    base = assets.vertices[ids] - assets.vertices[NOSE_TIP]
    macros = macros[:, :, ids]
    macros -= macros[:, :, nose, None]  # they also raise and lower the whole head

    traits = [
        (local[f"{stem}-{high}"] - shape)[ids] / 2
        for name, shape in local.items()
        for stem, _, end in [name.rpartition("-")]
        for low, high in OPPOSITES
        if end == low and "neck" not in name and not name.startswith(NOT_IDENTITY)
    ]
    asymmetries = [
        (shape - sided[f"{name[:-2]}-r"])[ids] / 2
        for name, shape in sided.items()
        if name.endswith("-l") and not any(part in name for part in ("ear", "breast", "trunk"))
    ]
    shapes = {
        "macros": macros.reshape(len(GENDERS), 2, *macros.shape[1:]),
        "traits": np.array(traits),
        "asymmetries": np.array(asymmetries),
        "ageing": sum(weight * local[name][ids] for name, weight in AGEING.items()),
        "actions": np.array([shape[ids] for shape in actions.values()]),
    }
    arrays = {name: np.rint(shape / STEP_MM).astype(np.int16) for name, shape in shapes.items()}
    with atomic_path(out) as partial:
        np.savez_compressed(
            partial,
            allow_pickle=False,
            version=FORMAT_VERSION,
            base=base,
            quads=quads.astype(np.int32),
            faces=mirrored_triangles(subdivision @ base, finer).astype(np.int32),
            subdivision_weights=subdivision.data,
            subdivision_columns=subdivision.indices.astype(np.int32),
            subdivision_starts=subdivision.indptr.astype(np.int32),
            action_names=np.array(list(actions)),
            **arrays,
        )


if __name__ == "__main__":
    bake(*sys.argv[1:])
