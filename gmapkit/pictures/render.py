"""Shaded pictures of meshes, drawn by the package's own rasterizer: no display, no OpenGL."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.ndimage import binary_fill_holes
from scipy.spatial.transform import Rotation
from torch.nn import functional

from gmapkit.errors import InputError
from gmapkit.mesh.normals import vertex_normals
from gmapkit.ops import rasterize

CLAY = (0.94, 0.86, 0.80)
_HOLE_GREY = 0.2
_INSIDE_LIGHT = 0.35
_SUPERSAMPLING = 2
_MARGIN = 1.06
_LIGHT_TABLE_SIZE = 256
# Direction and strength of the key, fill and under lights, in the camera's frame.
_LIGHTS = (((-0.45, 0.55, 0.75), 0.80), ((0.8, 0.1, 0.55), 0.20), ((0.0, -0.8, 0.5), 0.06))
_AMBIENT = 0.10


@dataclass(frozen=True)
class View:
    """An orthographic camera. Meshes drawn with one view can be compared in size and position."""

    rotation: np.ndarray
    centre: np.ndarray
    width: float

    @classmethod
    def around(cls, points: ArrayLike, yaw: float = 0.0, pitch: float = 0.0) -> "View":
        """The view that just holds all (..., 3) points.

        Positive degrees of `yaw` turn the nose to the picture's right, and of `pitch`, down.
        """
        rotation = Rotation.from_euler("yx", [yaw, pitch], degrees=True).as_matrix()
        seen = rotation @ _finite_points(points).reshape(-1, 3).T
        low, high = seen.min(1), seen.max(1)
        return cls(rotation, (low + high) / 2, float((high - low)[:2].max()) * _MARGIN or 1.0)

    def project(self, points: ArrayLike) -> np.ndarray:
        """(..., 3) as right, down and nearness, where the picture spans 0..1 in the first two."""
        seen = (np.asarray(points) @ self.rotation.T - self.centre) / self.width
        return seen * (1, -1, 1) + 0.5


def render(
    vertices: ArrayLike,
    faces: ArrayLike,
    size: int = 256,
    *,
    colours: ArrayLike = CLAY,
    view: View | None = None,
) -> np.ndarray:
    """Draw (V, 3) vertices, +y up and +z towards the viewer, as (size, size, 3) uint8 on white.

    `colours` is one RGB triple in 0..1, or one for each vertex. Either winding is lit alike.
    Holes, such as the eyes and an open mouth, are dark.
    """
    vertices, faces = _finite_points(vertices), np.asarray(faces, np.int64)
    view = view or View.around(vertices)
    seen = view.project(vertices)
    normals = vertex_normals(vertices, faces) @ view.rotation.T
    # Empty pixels rasterize to zero, so nearness is made positive wherever there is a surface.
    nearness = seen[:, 2:] - seen[:, 2].min() + 1
    values = np.hstack([nearness, normals, np.broadcast_to(colours, vertices.shape)])
    layers = _nearest_surface(values, seen, faces, size * _SUPERSAMPLING)

    covered = layers[0] > 0
    light = _lighting(layers[1:4]) * _ambient_occlusion(layers[0], covered)
    # Most of what is seen is the outside, whichever way the triangles wind.
    light *= torch.where(layers[3] * layers[3].sum().sign() < -0.2, _INSIDE_LIGHT, 1.0)
    backdrop = torch.where(torch.from_numpy(binary_fill_holes(covered.numpy())), _HOLE_GREY, 1.0)
    picture = torch.where(covered, layers[4:] * light, backdrop)
    picture = functional.avg_pool2d(picture.clamp_(0, 1)[None], _SUPERSAMPLING)[0]
    return picture.mul_(255).round_().byte().permute(1, 2, 0).contiguous().numpy()


def _finite_points(points: ArrayLike) -> np.ndarray:
    points = np.asarray(points, np.float64)
    if points.size == 0 or points.shape[-1:] != (3,) or not np.isfinite(points).all():
        raise InputError(f"Only finite (..., 3) vertices can be drawn; these are {points.shape}.")
    return points


def _nearest_surface(
    values: np.ndarray, seen: np.ndarray, faces: np.ndarray, size: int
) -> torch.Tensor:
    """(C, size, size): the values, whose first is nearness, of the surface nearest each pixel.

    The rasterizer keeps the first triangle at a pixel. Ordering by nearest corner fails where a
    large triangle slopes behind a small one, and by farthest corner where it slopes in front,
    so both orders are drawn and the nearer result is kept.
    """
    uv, samples = torch.from_numpy(seen[:, :2]).float(), torch.from_numpy(values).float()[None]
    corners = seen[faces.T, 2]
    first, second = (
        rasterize(samples, uv, torch.from_numpy(faces[np.argsort(-key)]), size)[0]
        for key in (corners.max(0), corners.min(0))
    )
    return torch.where(first[0] >= second[0], first, second)


def _lighting(normals: torch.Tensor) -> torch.Tensor:
    """Brightness for (3, H, W) normals of any length, each turned towards the viewer."""
    x, y, z = normals
    half = (_LIGHT_TABLE_SIZE - 1) / 2
    scale = (x * x + y * y + z * z + 1e-12).rsqrt_().mul_(half).copysign_(z)
    column, row = ((axis * scale + half + 0.5).int() for axis in (x, y))
    return _light_table()[row * _LIGHT_TABLE_SIZE + column]


@cache
def _light_table() -> torch.Tensor:
    """Gamma-encoded brightness over the x and y of unit normals, flattened."""
    x, y = np.meshgrid(*[np.linspace(-1, 1, _LIGHT_TABLE_SIZE)] * 2)
    normals = np.stack([x, y, np.sqrt(np.clip(1 - x * x - y * y, 0, 1))], -1)
    brightness = np.full(x.shape, _AMBIENT)
    for direction, strength in _LIGHTS:
        towards = np.array(direction) / np.linalg.norm(direction)
        halfway = (towards + np.array([0, 0, 1])) / np.sqrt(2 + 2 * towards[2])
        diffuse, gloss = (np.clip(normals @ axis, 0, 1) for axis in (towards, halfway))
        brightness += strength * (diffuse**1.5 + 0.22 * gloss**36)
    return torch.from_numpy(brightness ** (1 / 2.2)).float().flatten()


def _ambient_occlusion(nearness: torch.Tensor, covered: torch.Tensor) -> torch.Tensor:
    """Darken what lies deeper than its surroundings: nostrils, creases, the line of the lips."""
    stacked = torch.stack([nearness, covered.float()])[None]
    coarse = functional.avg_pool2d(stacked, max(len(covered) // 96, 1), ceil_mode=True)
    coarse = functional.avg_pool2d(coarse, 5, stride=1, padding=2)
    total, share = functional.interpolate(coarse, covered.shape, mode="bilinear")[0]
    return 1 - (total / share.clamp_(min=1e-6) - nearness).mul_(22).clamp_(0, 0.3)
