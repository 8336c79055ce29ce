"""The plane in which a surface is most nearly its own mirror image."""

from typing import NamedTuple

import numpy as np

from gmapkit.mesh.neighbours import PointTree
from gmapkit.mesh.surface import Surface, spiral_directions


class MirrorPlane(NamedTuple):
    """The points p with `p @ normal == offset`."""

    normal: np.ndarray
    offset: float
    asymmetry: float = 0.0
    """The mean distance from the mirrored surface to the surface, as a share of its radius."""

    def reflect(self, points: np.ndarray) -> np.ndarray:
        return points - 2 * (points @ self.normal - self.offset)[..., None] * self.normal


def mirror_planes(surface: Surface, normal: np.ndarray | None = None) -> list[MirrorPlane]:
    """The distinct planes of approximate symmetry, best first; or the one nearest to `normal`."""
    points, normals = surface.samples(400)
    starts = _promising_normals(surface) if normal is None else [normal]
    fits = [_refine(surface, points, normals, MirrorPlane(n, n @ surface.centre)) for n in starts]
    planes: list[MirrorPlane] = []
    for fit in sorted(fits, key=lambda plane: plane.asymmetry):
        if all(abs(fit.normal @ plane.normal) < 0.95 for plane in planes):
            planes.append(fit)
    return planes


def _promising_normals(surface: Surface) -> list[np.ndarray]:
    """The principal axes, and the best of a sweep in case two of them are equally long."""
    cloud = surface.samples(2000)[0] - surface.centre
    sweep, probes = spiral_directions(150), cloud[:100]
    mirrored = probes - 2 * (sweep @ probes.T)[..., None] * sweep[:, None]
    misfit = PointTree(cloud).nearest(mirrored)[0].mean(axis=1)
    return [*np.linalg.eigh(surface.covariance)[1].T, *sweep[np.argsort(misfit)[:3]]]


def _refine(
    surface: Surface, points: np.ndarray, normals: np.ndarray, plane: MirrorPlane
) -> MirrorPlane:
    """Gauss-Newton on point-to-plane distances, with outliers weighted down."""
    centred = points - surface.centre
    for _ in range(10):
        mirrored = plane.reflect(points)
        found, face = surface.nearest(mirrored)
        distance = np.linalg.norm(mirrored - found, axis=1) / surface.radius
        facing = surface.normals[face]
        height, slope = points @ plane.normal - plane.offset, facing @ plane.normal
        tangents = np.linalg.svd(plane.normal[None])[2][1:]
        tilt = -2 * (slope[:, None] * centred + height[:, None] * facing) @ tangents.T
        system = np.column_stack([tilt, 2 * slope * surface.radius])
        weight = 1 / np.hypot(distance, 2 * np.median(distance) + 1e-9)
        gap = np.einsum("nd,nd->n", found - mirrored, facing)
        step = np.linalg.lstsq(system * weight[:, None], gap * weight, rcond=1e-6)[0]
        normal = plane.normal + step[:2] @ tangents
        normal /= np.linalg.norm(normal)
        shift = plane.offset - plane.normal @ surface.centre + step[2] * surface.radius
        plane = MirrorPlane(normal, normal @ surface.centre + shift)
        if np.abs(step).max() < 1e-6:
            break
    # A shallow mask lies close to its reflection in its own plane, but that one is inside out.
    turned = np.einsum("nd,nd->n", MirrorPlane(plane.normal, 0).reflect(normals), facing) < 0
    return plane._replace(asymmetry=float(distance.mean() + 0.2 * max(turned.mean() - 0.3, 0)))
