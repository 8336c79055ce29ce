"""The paper's two errors, at every vertex, after the best rigid fit."""

import numpy as np

from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.normals import vertex_normals


def compare(
    results: np.ndarray, truth: np.ndarray, true_normals: np.ndarray, triangles: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each face's mean and RMS errors by name, and the (B, N) distances."""
    results = fitted(results, truth)
    errors, scores = distances(results, truth), {}
    angles = normal_angles(results, true_normals, triangles)
    for pattern, values in (("vertex_{}_mm", errors), ("normal_{}_deg", angles)):
        scores[pattern.format("mean")] = values.mean(axis=1)
        scores[pattern.format("rms")] = np.sqrt(np.square(values).mean(axis=1))
    return scores, errors


def pooled(metric: str, values: np.ndarray) -> float:
    """That metric over all faces, from each one's."""
    return float(np.sqrt(np.mean(values**2)) if "rms" in metric else values.mean())


def fitted(faces: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(B, N, 3) faces, each moved rigidly to lie as near its truth as least squares can put it."""
    pairs = zip(faces, truth, strict=True)
    return np.array([rigid_fit(face, goal).apply(face) for face, goal in pairs], np.float32)


def distances(faces: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(B, N) millimetres between corresponding vertices."""
    return np.sqrt(np.square(faces - truth) @ np.ones(3, np.float32))


def normal_angles(faces: np.ndarray, true_normals: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(B, N) degrees between the faces' vertex normals and the true ones."""
    # From the chord, since the arc cosine is imprecise at small angles.
    chords = distances(vertex_normals(faces, triangles), true_normals)
    return np.degrees(2 * np.arcsin((chords / 2).clip(max=1)))
