"""Synthetic layouts and the grid of sizes on which the operators are timed."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import Delaunay


class Cell(NamedTuple):
    batch: int
    vertices: int
    size: int
    channels: int
    channels_last: bool  # the format of the sampled image, and of the rasterized one's gradient

    def __str__(self) -> str:
        layout = "NHWC" if self.channels_last else "NCHW"
        return f"B={self.batch} N={self.vertices} {self.size}² C={self.channels} {layout}"


CELLS = [
    Cell(32, 10_857, 128, 3, False),
    Cell(32, 10_857, 128, 3, True),
    Cell(1, 10_857, 128, 3, False),
    Cell(256, 10_857, 128, 3, True),
    Cell(256, 10_857, 128, 3, False),
    Cell(32, 10_857, 128, 1, False),
    Cell(32, 10_857, 128, 32, True),
    Cell(32, 10_857, 128, 32, False),
    Cell(1, 500, 64, 3, False),
    Cell(256, 500, 64, 3, True),
    Cell(32, 500, 512, 1, False),
    Cell(32, 10_857, 512, 3, False),
    Cell(1, 200_000, 1024, 3, False),
    Cell(1, 200_000, 1024, 32, True),
    Cell(32, 200_000, 512, 3, True),
    Cell(32, 200_000, 1024, 1, False),
    Cell(1, 10_857, 128, 3, True),
    Cell(1, 10_857, 1024, 3, True),
    Cell(1, 10_857, 1024, 3, False),
]
TEXTURE_CELLS = (17, 18)


@cache
def layout(vertices: int) -> tuple[torch.Tensor, torch.Tensor]:
    """A triangulated square with three holes, denser in the middle like a face.

    Vertices are numbered patch by patch and at random within a patch, as in a modelled mesh.
    """
    rng = np.random.default_rng(0)
    side = int(np.sqrt(vertices))
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, side)] * 2), -1).reshape(-1, 2)
    inner = (np.abs(grid) < 1).all(1, keepdims=True)
    grid += inner * rng.uniform(-0.6, 0.6, grid.shape) / side
    points = np.concatenate([grid, rng.uniform(-1, 1, (vertices - side**2, 2))])
    patches = max(1, side // 12)
    patch = ((points + 1) / 2 * patches).astype(int).clip(max=patches - 1) @ [1, patches]
    points = points[np.lexsort((rng.random(vertices), rng.permutation(patches**2)[patch]))]
    uv = 0.5 + 0.35 * points + 0.15 * points**3

    faces = Delaunay(uv).simplices
    centres = uv[faces].mean(1)
    for hole, half in [((0.3, 0.28), 0.02), ((0.7, 0.28), 0.02), ((0.5, 0.74), 0.03)]:
        outside = (np.abs(centres - hole) > [2 * half, half]).any(1)
        faces, centres = faces[outside], centres[outside]
    faces = faces[np.argsort(faces.min(1), kind="stable")]
    return torch.from_numpy(uv).float(), torch.from_numpy(faces).long()


def image_like(cell: Cell, device: torch.device) -> torch.Tensor:
    image = torch.randn(cell.batch, cell.channels, cell.size, cell.size, device=device)
    return image.to(memory_format=torch.channels_last) if cell.channels_last else image
