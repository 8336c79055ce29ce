"""What faces look like: the bundled model's identities and actions, on any template."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import sparse

from gmapkit.mesh import topology
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.cholesky import Cholesky
from gmapkit.mesh.face.anatomy import EYES_AND_MOUTH, MIRROR
from gmapkit.mesh.face.learned_shapes import load_learned_mean, load_learned_shapes
from gmapkit.mesh.face.model import ANCESTRIES, load_face_model
from gmapkit.mesh.face.shape_fit import ShapeModel
from gmapkit.mesh.laplacian import laplacian
from gmapkit.mesh.neighbours import PointTree
from gmapkit.mesh.normals import dot, vertex_normals
from gmapkit.mesh.surface import Surface, nearest_blend

IDENTITY_MODES, COARSE_IDENTITY_MODES = 50, 25
# Smooth warps, for what the model lacks: a Gaussian process's (length, deviation) pairs in mm.
WARP_SCALES = ((70, 3.0), (25, 2.0), (10, 1.0))
SYMMETRIC_WARPS, ASYMMETRIC_WARPS, ASYMMETRIC_SHARE = 100, 20, 0.35
WARP_NODES, WARP_BLOCK = 400, 128
EXTREME_OVER_AVERAGE = 1.3
SCULPTED_MODES, SCULPTED_SHARE = 30, 0.7
UNUSED_ACTIONS = ("eyeLook", "tongueOut", "mouthClose")
SMOOTHING_MM, FADE_MM = 1.5, 150
PARTING_ACTIONS = ("jawOpen", "eyeBlink")


@cache
def bundled_prior() -> ShapeModel:
    """The bundled model as a linear one, without warps."""
    model = load_face_model()
    sided = {
        name.removesuffix("Left")
        for name in model.action_names
        if name.endswith("Left") and name not in ("jawLeft", "mouthLeft")
    }
    plain = {
        n for n in model.action_names if n.removesuffix("Left").removesuffix("Right") not in sided
    }
    names = sorted(name for name in sided | plain if not name.startswith(UNUSED_ACTIONS))
    blends = [{name: 1.0} for name in names]
    blends += [{f"{name}Left": 0.07, f"{name}Right": -0.07} for name in names if name in sided]
    actions = np.tensordot([model.action_weights(blend) for blend in blends], model.actions, 1)

    people = model.macros[:, :, : len(ANCESTRIES)].reshape(-1, *model.base.shape)
    builds = model.macros[:, :, len(ANCESTRIES) :].mean(axis=(0, 1))
    spreads = [(people - people.mean(0)) * 0.3, builds * 0.2, model.ageing[None] * 0.5]
    shapes = np.concatenate([*spreads, model.traits * 0.25, model.asymmetries * 0.1])
    flat = shapes.reshape(len(shapes), -1)
    identities = np.tensordot(np.linalg.eigh(flat @ flat.T)[1].T[::-1][:IDENTITY_MODES], shapes, 1)

    control = np.concatenate([actions, identities]).transpose(1, 2, 0)
    modes = model.subdivision.astype(np.float32) @ control.reshape(len(control), -1).astype(
        np.float32
    )
    mean = model.subdivision @ model.mean
    return _model(
        mean,
        model.faces,
        modes.reshape(len(mean), 3, -1),
        tuple(names),
        np.zeros(len(names)),
        len(actions) + COARSE_IDENTITY_MODES,
    )


@cache
def scan_prior() -> ShapeModel:
    """`bundled_prior` around the mean of scans, with their identities and expressions too."""
    sculpted, learned = bundled_prior(), load_learned_shapes(IDENTITY_MODES)
    motion = rigid_fit(learned.mean, sculpted.mean, scale=True)
    # An action's weight 1 is its extreme, and a learned expression is an average performance.
    expressions = EXTREME_OVER_AVERAGE * motion.apply_to_vectors(learned.expressions)
    mean, first_identity = motion.apply(learned.mean), first_identity_mode(sculpted)
    actions, asymmetric, sculpts = np.split(
        sculpted.modes, [len(sculpted.actions), first_identity], 2
    )
    identities = motion.apply_to_vectors(learned.identities).transpose(1, 2, 0)
    # Artists' heads are unlike scans in their own ways.
    sculpts = SCULPTED_SHARE * np.dstack([sculpted.mean - mean, sculpts[..., : SCULPTED_MODES - 1]])
    modes = [actions, expressions.transpose(1, 2, 0), asymmetric, identities, sculpts]
    names = (*sculpted.actions, *(f"learned {k}" for k in range(len(expressions))))
    return replace(
        sculpted,
        mean=mean,
        modes=np.ascontiguousarray(np.concatenate(modes, axis=2, dtype=np.float32)),
        warps=_warps(sculpted),
        actions=names,
        resting=np.zeros(len(names)),
        coarse=sculpted.coarse + len(expressions),
    )


@cache
def scan_size() -> float:
    """How many times as large as the priors' mean the mean of scans is."""
    return float(rigid_fit(bundled_prior().mean, load_learned_mean(), scale=True).scale)


def transfer_prior(
    vertices: np.ndarray, faces: np.ndarray, fitted: np.ndarray, weights: np.ndarray
) -> ShapeModel:
    """The model with a template as its mean, given `scan_prior` as `fitted` to it by `weights`.

    Where the two do not clearly correspond (ears, neck, between the lips), the modes are
    continued along the template's own surface.
    """
    prior = scan_prior()
    surface = Surface(fitted, prior.faces)
    blend = nearest_blend(surface, vertices)
    distance = np.linalg.norm(blend @ fitted - vertices, axis=1)
    facing = dot(vertex_normals(vertices, faces), blend @ vertex_normals(fitted, prior.faces))
    known = (distance < 5) & (facing > 0.6) & (blend @ prior.at_rim < 0.5)
    known &= ~between_lips_or_lids(prior, PointTree(fitted), vertices)
    known = untorn(known, blend @ parting(prior), vertices, topology.edge_table(faces)[0])
    modes = blend @ prior.modes.reshape(len(fitted), -1)
    stiffness, areas = laplacian(vertices, faces)
    held = areas * known / SMOOTHING_MM**2
    solver = Cholesky(stiffness + sparse.diags_array(held + areas / FADE_MM**2))
    modes = solver.solve(held[:, None] * modes)
    model = _model(
        vertices,
        faces,
        modes.reshape(len(vertices), 3, -1),
        prior.actions,
        weights[: len(prior.actions)].clip(0, 1),
        prior.coarse,
    )
    looseness = 1 + (distance / 60).clip(0, 1)  # warps take over where the model's own modes fade
    return replace(model, warps=_warps(model) * looseness[:, None, None].astype(np.float32))


def first_identity_mode(model: ShapeModel) -> int:
    """Before it come the actions, and then their differences between left and right."""
    return model.coarse - COARSE_IDENTITY_MODES


def parting(model: ShapeModel) -> np.ndarray:
    """(V, 2): how far each vertex rises when the mouth opens, and when the eyes close."""
    return model.modes[:, 1, [model.actions.index(name) for name in PARTING_ACTIONS]]


def between_lips_or_lids(
    model: ShapeModel, fitted: PointTree, points: np.ndarray, margin: float = 2
) -> np.ndarray:
    """Which points are, within `margin` mm, as close to both of two surfaces that can part."""
    reach = margin + min(6, fitted.nearest(points, 6)[0].max(initial=0))
    distance, nearest = fitted.neighbours(points, int(4 * margin**2), reach)
    rivals = np.isfinite(distance) & (distance < distance[:, :1] + margin)
    motions = parting(model).T.take(nearest, axis=1, mode="clip")
    return (rivals & (np.abs(motions - motions[..., :1]) > 5).any(axis=0)).any(axis=1)


def untorn(
    sure: np.ndarray, motions: np.ndarray, points: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    """Drop from `sure` the small patches bound to the wrong lip or lid, as where lips overlap."""
    edges = edges[sure[edges].all(axis=1)]
    lengths = np.linalg.norm(np.subtract(*points[edges.T]), axis=1)
    torn = np.abs(np.subtract(*motions[edges.T])).max(axis=1) > 5 + 3 * lengths
    patches = topology.group_labels(edges[~torn], len(sure))
    return sure & (np.bincount(patches)[patches] > 0.03 * sure.sum())


def _model(
    mean: np.ndarray,
    faces: np.ndarray,
    modes: np.ndarray,
    actions: tuple[str, ...],
    resting: np.ndarray,
    coarse: int,
) -> ShapeModel:
    edges = topology.boundary_edges(faces)
    rim, at_rim = np.unique(edges), np.isin(np.arange(len(mean)), edges)
    loops = topology.group_labels(edges, len(mean))[rim]
    outer = ~EYES_AND_MOUTH.holds(mean[rim])
    # Sample vertices by the root of their area, so that the dense eyes and lips get more probes.
    areas = topology.vertex_areas(mean, faces)
    sampling_keys = np.random.default_rng(0).exponential(size=len(mean))
    probes = np.argsort(-np.sqrt(areas) / sampling_keys)[: np.count_nonzero(areas)]
    return ShapeModel(
        mean,
        faces,
        np.ascontiguousarray(modes, np.float32),
        np.empty((len(mean), 2, 0), np.float32),
        actions,
        resting,
        coarse,
        at_rim,
        rim[~np.isin(loops, loops[outer])],
        probes,
    )


def _warps(model: ShapeModel) -> np.ndarray:
    """(V, 2, W): the leading modes of a Gaussian process that favours mirror-symmetric warps."""
    nodes = model.mean[model.probes[:WARP_NODES]]
    both = np.r_[nodes, nodes * MIRROR]
    distances = np.c_[-2 * both, np.ones(len(both)), dot(both, both)].T

    def kernels(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of functions that are even and odd in x."""
        squared = (np.c_[points, dot(points, points), np.ones(len(points))] @ distances).astype(
            np.float32
        )
        total = np.zeros_like(squared)
        for length, deviation in WARP_SCALES:
            total += deviation**2 * np.exp(np.maximum(squared * -(length**-2), -40))
        near, far = np.split(total, 2, axis=1)
        return near + far, near - far

    leading = []
    for kernel in kernels(nodes):
        values, vectors = np.linalg.eigh(kernel.astype(float))
        scaled = (vectors / np.sqrt(values.clip(1e-3)))[:, ::-1]
        leading.append(scaled[:, :SYMMETRIC_WARPS].astype(np.float32))
    blocks = []
    for start in range(0, len(model.mean), WARP_BLOCK):  # small enough to stay in the cache
        even, odd = map(np.matmul, kernels(model.mean[start : start + WARP_BLOCK]), leading)
        rows = [
            np.hstack([symmetric, ASYMMETRIC_SHARE * asymmetric[:, :ASYMMETRIC_WARPS]])
            for symmetric, asymmetric in [(odd, even), (even, odd)]
        ]
        blocks.append(np.stack(rows, axis=1))
    return np.concatenate(blocks)
