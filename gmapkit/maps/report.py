"""How good a map is, measured from its tables and through its own operators."""

from dataclasses import dataclass

import igl
import numpy as np
import torch

from gmapkit.maps.geometric_map import GeometricMap
from gmapkit.mesh.topology import triangle_areas


@dataclass(frozen=True)
class MapReport:
    size: tuple[int, int]
    mesh_vertices: int
    vertices: int
    triangles: int
    flips: int
    """Triangles that have no area or run against the majority."""
    paired: int
    symmetry_error: float | None
    """The largest distance in pixels from a vertex's mirror image to its partner, off seams."""
    stretch: tuple[float, float]
    """The median and 95th percentile over triangles of the ratio of their two scales."""
    pixel_size: tuple[float, float, float]
    """The 5th, 50th and 95th percentile over triangles of a pixel's side on the surface."""
    coverage: float
    round_trip_mean: float
    round_trip_max: float

    def describe(self) -> str:
        symmetry = f"{self.paired:,} vertices paired ({self.paired / self.vertices:.1%})"
        if self.symmetry_error is not None:
            symmetry += f", mirrored to within {self.symmetry_error:.2g} pixel"
        small, usual, large = self.pixel_size
        mean, largest = self.round_trip_mean, self.round_trip_max
        rows = {
            "image": f"{self.size[0]} x {self.size[1]} pixels, {self.coverage:.1%} covered",
            "vertices": f"{self.vertices:,} of {self.mesh_vertices:,}",
            "flips": f"{self.flips:,} of {self.triangles:,} triangles",
            "symmetry": symmetry,
            "distortion": f"stretch median {self.stretch[0]:.2f}, 95% below {self.stretch[1]:.2f}",
            "pixel size": f"median {usual:.3g}, 90% from {small:.3g} to {large:.3g} (mesh units)",
            "round trip": f"mean {mean:.3g}, max {largest:.3g} (mesh units)",
        }
        return "\n".join(f"{name:<11} {text}" for name, text in rows.items())


def round_trip_errors(gmap: GeometricMap, vertices: np.ndarray) -> np.ndarray:
    """(N,): how far mesh -> image -> mesh moves each mapped vertex of a (V, 3) mesh."""
    points = torch.from_numpy(vertices[gmap.tables.vertex_ids.numpy()]).to(gmap.device)
    return (gmap.sample(gmap.rasterize(points)) - points).norm(dim=1).cpu().numpy()


def flipped_triangles(gmap: GeometricMap) -> np.ndarray:
    """(F,) bool: those that have no area in the layout, or run against the majority."""
    areas = igl.doublearea(gmap.tables.layout_uv.double().numpy(), gmap.tables.uv_faces.numpy())
    return areas <= 0 if (areas > 0).sum() > (areas < 0).sum() else areas >= 0


def measure_map(gmap: GeometricMap, vertices: np.ndarray) -> MapReport:
    """The report on a map, for a (V, 3) mesh of the topology that it was built for."""
    tables = gmap.tables
    points, faces = vertices[tables.vertex_ids.numpy()], tables.faces.numpy()
    extent = np.array(gmap.size[::-1]) - tables.align_corners
    layout, uv_faces = tables.layout_uv.double().numpy() * extent, tables.uv_faces.numpy()

    mirror, uv = tables.mirror.numpy(), tables.uv.double().numpy()
    single = np.bincount(tables.sample_vertices.numpy(), minlength=len(uv)) == 1
    paired = (mirror >= 0) & single & single[mirror]
    mirrored = np.abs(np.eye(2)[-1 - gmap.mirror_axis] - uv)
    gaps = np.linalg.norm((mirrored - uv[mirror])[paired] * extent, axis=1)

    flat_area, area = np.abs(igl.doublearea(layout, uv_faces)) / 2, triangle_areas(points, faces)
    sound = (flat_area > 0) & (area > 0)
    a, b, c = points[faces[sound].T]
    p, q, r = layout[uv_faces[sound].T]
    # Half the squared norm of each Jacobian over its determinant is (s + 1/s) / 2 for a stretch s.
    slopes = (b - a)[:, :, None] * (r - p)[:, None] - (c - a)[:, :, None] * (q - p)[:, None]
    skew = np.maximum(np.square(slopes).sum(axis=(1, 2)) / (8 * (flat_area * area)[sound]), 1)
    errors = round_trip_errors(gmap, vertices)
    return MapReport(
        size=gmap.size,
        mesh_vertices=len(vertices),
        vertices=len(points),
        triangles=len(faces),
        flips=int(flipped_triangles(gmap).sum()),
        paired=int((mirror >= 0).sum()),
        symmetry_error=float(gaps.max()) if len(gaps) else None,
        stretch=tuple(np.percentile(skew + np.sqrt(skew**2 - 1), [50, 95]).tolist()),
        pixel_size=tuple(
            np.percentile(np.sqrt(area[sound] / flat_area[sound]), [5, 50, 95]).tolist()
        ),
        coverage=float(tables.mask.double().mean()),
        round_trip_mean=float(errors.mean()),
        round_trip_max=float(errors.max()),
    )
