"""Registration's accuracy and time, beside trimesh's `nricp_amberg`.

    python benchmarks/registration.py scan DATA [--baseline]
    python benchmarks/registration.py ict DATA [--faces 20] [--seed 0] [--expressions] [--baseline]

DATA holds the third-party files that docs/registration.md lists. gmapkit finds the pose itself;
the baseline is started from the best similarity to the true points, which it cannot find.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import igl
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from gmapkit import Mesh, read_mesh
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.face.prior import bundled_prior, scan_prior
from gmapkit.mesh.registration import Landmarks, read_landmarks, register
from gmapkit.mesh.registration.detail_fit import Folds
from gmapkit.mesh.registration.template import _prepare
from gmapkit.mesh.surface import Surface

REMESHED_TRIANGLES = 15_000
FACE_PROPER = 6706  # the ICT vertices that come before those of the scalp, ears and neck


def ours(scan: Mesh, template: Mesh, landmarks: Landmarks | None) -> np.ndarray:
    """From cold: nothing prepared for the template is reused."""
    bundled_prior.cache_clear()
    scan_prior.cache_clear()
    _prepare.cache_clear()
    fit = register(scan, template, landmarks, accept_poor=True)
    if fit.report.problems:
        print("  would be refused:", "; ".join(fit.report.problems))
    return fit.vertices


def amberg(scan: Mesh, template: Mesh, landmarks: Landmarks | None, truth: Landmarks) -> np.ndarray:
    start = rigid_fit(template.vertices[truth.vertices], truth.points, scale=True)
    source = trimesh.Trimesh(start.apply(template.vertices), template.faces, process=False)
    target = trimesh.Trimesh(scan.vertices, scan.faces, process=False)
    return trimesh.registration.nricp_amberg(source, target, *(landmarks or ()))


def timed(method: Callable[[], np.ndarray]) -> tuple[np.ndarray, float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    vertices = method()
    return vertices, time.perf_counter() - wall, time.process_time() - cpu


def surface_gap(scan: Mesh, vertices: np.ndarray, faces: np.ndarray) -> float:
    """The median over all of the scan's vertices, with none left out."""
    nearest = Surface(vertices, faces).nearest(scan.vertices)[0]
    return float(np.median(np.linalg.norm(nearest - scan.vertices, axis=1)))


def partial_scan(arguments: argparse.Namespace) -> None:
    scan = read_mesh(arguments.data / "meshes/partial_scan.ply")
    template = read_mesh(arguments.data / "published/3D_template.ply")
    truth = read_landmarks(arguments.data / "meshes/partial_scan_landmarks.csv")
    rows, folds = np.arange(len(truth.vertices)), Folds(template.vertices, template.faces)
    splits = {"rows 1, 3, ...": rows % 2 == 0, "rows 2, 4, ...": rows % 2 == 1, "none": rows < 0}
    for split, given in splits.items():
        landmarks = Landmarks(truth.vertices[given], truth.points[given]) if given.any() else None
        methods = {"gmapkit": partial(ours, scan, template, landmarks)}
        if arguments.baseline:
            methods["nricp_amberg"] = partial(amberg, scan, template, landmarks, truth)
        for name, method in methods.items():
            vertices, wall, cpu = timed(method)
            errors = np.linalg.norm(vertices[truth.vertices] - truth.points, axis=1)
            print(
                f"{name}, given {split}: median {surface_gap(scan, vertices, template.faces):.3f} "
                f"mm, other landmarks {errors[~given].mean():.2f} mm, "
                f"{folds.find(vertices).shape[1]} folds, {wall:.1f} s ({cpu:.1f} s CPU)",
                flush=True,
            )


def remeshed_faces(
    model: dict[str, np.ndarray], faces: np.ndarray, arguments: argparse.Namespace
) -> Iterator[tuple[np.ndarray, Mesh]]:
    """Random identities in random poses: the true vertices, and another mesh of that surface."""
    rng = np.random.default_rng(arguments.seed)
    for _ in range(arguments.faces):
        shape = model["neutral"] + np.tensordot(rng.normal(size=100), model["identity"], 1)
        if arguments.expressions:
            weights = rng.random(47) * (rng.random(47) < 0.1)
            shape += np.tensordot(weights, model["expression"], 1)
        shape = shape @ Rotation.random(None, rng).as_matrix() + rng.normal(0, 100, 3)
        fine, triangles = igl.upsample(shape, faces)[:2]
        yield shape, Mesh(*igl.qslim(fine, triangles.astype(np.int32), REMESHED_TRIANGLES)[:2])


def ict(arguments: argparse.Namespace) -> None:
    model = dict(np.load(arguments.data / "ict_face_model.npz"))
    template = Mesh(model["neutral"], model["quads"][:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))
    results: dict[str, list[tuple[float, ...]]] = {}
    for truth, scan in remeshed_faces(model, template.faces, arguments):
        everything = Landmarks(np.arange(len(truth)), truth)
        methods = {"gmapkit": partial(ours, scan, template, None)}
        if arguments.baseline:
            methods["nricp_amberg"] = partial(amberg, scan, template, None, everything)
        for name, method in methods.items():
            vertices, wall, cpu = timed(method)
            errors = np.linalg.norm(vertices - truth, axis=1)
            gap = surface_gap(scan, vertices, template.faces)
            results.setdefault(name, []).append(
                (errors.mean(), errors[:FACE_PROPER].mean(), gap, wall, cpu)
            )
    for name, rows in results.items():
        error, proper, gap, wall, cpu = np.mean(rows, axis=0)
        print(
            f"{name}, {len(rows)} faces: {error:.2f} mm from the true points (worst face "
            f"{max(rows)[0]:.2f}, without scalp, ears and neck {proper:.2f}), "
            f"median {gap:.3f} mm, {wall:.1f} s ({cpu:.1f} s CPU) each"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", choices=("scan", "ict"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--baseline", action="store_true")
    parser.add_argument("--faces", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--expressions", action="store_true")
    arguments = parser.parse_args()
    (partial_scan if arguments.case == "scan" else ict)(arguments)


if __name__ == "__main__":
    main()
