"""Reading models of format 1, which then give the faces that they always gave."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

_FORMAT_1_STRENGTH_SPREAD = 0.3


def migrate_model(
    tensors: Mapping[str, Tensor], settings: Mapping[str, Any]
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """A residual model gains what format 2 added: no variations, and no calibration."""
    if settings["editor"]["kind"] != "residual":
        return dict(tensors), dict(settings)
    actions, _, size = tensors["editor/linear.adaptations.levels"].shape
    labels = tensors["editor/linear.label_mean"]
    added = {
        "editor/linear.variations": torch.zeros(actions, 0, size),
        "editor/linear.strength_spread": torch.tensor(_FORMAT_1_STRENGTH_SPREAD),
        "editor/estimator.frequencies": torch.ones_like(labels),
        "editor/estimator.sharpness": torch.ones_like(labels),
        "editor/estimator.standard_errors": torch.ones_like(labels),
    }
    editor = {**settings["editor"]["settings"], "variations": 0, "calibrated": False}
    return {**tensors, **added}, {**settings, "editor": {"kind": "residual", "settings": editor}}
