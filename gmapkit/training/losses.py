"""The losses that both recipes use. They take float32 and return scalars."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from gmapkit.maps.geometric_map import GeometricMap

MAX_ASYMMETRY = 0.05
"""Of a mean face's map, in shares of the face's extent."""


def weighted_sum(losses: Mapping[str, Tensor], weights: Mapping[str, float]) -> Tensor:
    return torch.stack([weights[name] * loss for name, loss in losses.items()]).sum()


def label_losses(logits: Tensor, labels: Tensor, numeric: Tensor) -> dict[str, Tensor]:
    """Binary cross-entropy of (B, K) logits, and squared error in the `numeric` (K,) columns.

    Each is averaged over the labels that are not NaN.
    """
    known, labels = ~labels.isnan(), labels.nan_to_num()
    entropies = F.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    return {
        "classification": _mean(entropies, known & ~numeric),
        "regression": _mean((logits - labels).square(), known & numeric),
    }


def symmetry_loss(images: Tensor, mirror_axis: int, symmetric: Tensor) -> Tensor:
    """Mean absolute difference of (B, 3, H, W) maps from their mirror images.

    Those whose entry in `symmetric` (B,) is 0 count as having none.
    """
    flipped = images.flip(mirror_axis)
    mirrored = torch.cat([-flipped[:, :1], flipped[:, 1:]], dim=1)
    return ((images - mirrored).abs().mean((1, 2, 3)) * symmetric).mean()


def mirrors_face(gmap: GeometricMap, mean: Tensor) -> bool:
    """Whether flipping the map mirrors the (N, 3) mean face, as the symmetry loss assumes."""
    image = gmap.rasterize(mean[None] / (mean.amax(0) - mean.amin(0)))
    return bool(symmetry_loss(image, gmap.mirror_axis, image.new_ones(1)) <= MAX_ASYMMETRY)


def _mean(losses: Tensor, counted: Tensor) -> Tensor:
    return (losses * counted).sum() / counted.sum().clamp(min=1)
