"""Moves every vertex onto the scan, as smoothly as it can, and undoes folds."""

import numpy as np
from scipy import sparse

from gmapkit.mesh import topology
from gmapkit.mesh.cholesky import Cholesky
from gmapkit.mesh.correspondence import Landmarks, Matcher, Pairs
from gmapkit.mesh.face.shape_fit import ShapeModel
from gmapkit.mesh.laplacian import laplacian
from gmapkit.mesh.normals import dot, triangle_normals, unit_vectors, vertex_normals
from gmapkit.mesh.threads import each

LANDMARK_MM2 = 50.0  # a landmark pulls like this much surface
SOLVER_STEPS = 6


def fit_detail(
    model: ShapeModel,
    start: np.ndarray,
    matcher: Matcher,
    landmarks: Landmarks,
    lengths: tuple[float, ...],
) -> np.ndarray:
    """Deform `start`, a shape of the model, at each of `lengths` in mm from coarse to fine.

    Each step minimizes the squared gaps plus stretching and bending of the displacement. With
    areas M and Laplacian L that is close to (M + l²L) M⁻¹ (M + l²L), so one factorization of a
    scalar matrix preconditions the whole point-to-plane system.
    """
    faces, at_rim = model.faces, model.at_rim
    stiffness, areas = laplacian(model.mean, faces)
    everyone, points = np.arange(len(start)), start
    smoothings = [(sparse.diags_array(areas) + length**2 * stiffness).tocsr() for length in lengths]
    solvers = each(Cholesky, smoothings)
    for length, smoothing, solver in zip(lengths, smoothings, solvers, strict=True):
        for _ in range(2):
            normals, width = vertex_normals(points, faces), 0.8 + length / 2
            pairs = matcher.onto_scan(everyone, points, normals, width)[0].times(areas)
            backward = matcher.onto_template(len(start), points, normals, at_rim, width)
            share = areas.mean() * np.minimum(1, areas[backward.vertices] / areas.mean())
            pairs = pairs.joined(backward.times(share / 2))
            pairs = pairs.joined(landmarks.pairs(start, 3).times(LANDMARK_MM2))
            points = start + _solve(smoothing, solver, areas, pairs, start, points - start)
        start = points
    return points


def _solve(
    smoothing: sparse.csr_array,
    solver: Cholesky,
    areas: np.ndarray,
    pairs: Pairs,
    start: np.ndarray,
    guess: np.ndarray,
) -> np.ndarray:
    ids, targets, planes, weights = pairs
    planes = planes * np.sqrt(weights)[:, None]
    columns = (3 * ids[:, None] + np.arange(3)).ravel()
    rows = sparse.csr_array(
        (planes.ravel(), columns, np.arange(0, planes.size + 1, 3)), shape=(len(ids), start.size)
    )
    mass = areas[:, None]

    def system(flat: np.ndarray) -> np.ndarray:
        moves = flat.reshape(-1, 3)
        # Keep 1% of the mass term, so that unmatched vertices stay put.
        elastic = smoothing @ (smoothing @ moves / mass) - 0.99 * mass * moves
        return elastic.ravel() + rows.T @ (rows @ flat)

    def precondition(flat: np.ndarray) -> np.ndarray:
        return solver.solve(mass * solver.solve(flat.reshape(-1, 3))).ravel()

    # Preconditioned conjugate gradients.
    moves, direction, last = guess.ravel(), np.zeros(start.size), np.inf
    residual = rows.T @ dot(targets - start[ids], planes) - system(moves)
    for _ in range(SOLVER_STEPS):
        descent = precondition(residual)
        if (size := residual @ descent) < 1e-20:
            break
        direction, last = descent + size / last * direction, size
        response = system(direction)
        step = size / (direction @ response)
        moves, residual = moves + step * direction, residual - step * response
    return moves.reshape(-1, 3)


class Folds:
    """Edges bent by more than a right angle, though the template has them under 60 degrees."""

    def __init__(self, rest: np.ndarray, faces: np.ndarray) -> None:
        self._faces = faces
        twin = topology.twins(faces)
        own = np.flatnonzero(twin > np.arange(len(twin)))
        sides = np.stack([own // 3, twin[own] // 3])
        self._sides = sides[:, self._cosines(rest, sides) > 0.5]

    def _cosines(self, vertices: np.ndarray, sides: np.ndarray) -> np.ndarray:
        return dot(*unit_vectors(triangle_normals(vertices, self._faces))[sides])

    def find(self, vertices: np.ndarray) -> np.ndarray:
        """(2, folds): the triangles on either side of each."""
        return self._sides[:, self._cosines(vertices, self._sides) < 0]

    def undo(self, vertices: np.ndarray) -> np.ndarray:
        """Smooth the mesh at each fold, ever more widely, until it opens."""
        links = topology.adjacency(self._faces, len(vertices))
        degree = links.sum(axis=1).clip(1)[:, None]
        vertices = vertices.copy()
        for attempt in range(40):
            folded = self.find(vertices)
            if not folded.size:
                break
            near = np.zeros(len(vertices), bool)
            near[self._faces[folded]] = True
            for _ in range(attempt // 10):
                near |= links @ near > 0
            vertices[near] = (vertices[near] + links[near] @ vertices / degree[near]) / 2
        return vertices
