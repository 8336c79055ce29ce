"""Reading models of earlier formats, which then give the faces that they always gave."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

_FORMAT_1_STRENGTH_SPREAD = 0.3

Arrays = tuple[dict[str, Tensor], dict[str, Any]]


def migrate_model(
    tensors: Mapping[str, Tensor], settings: Mapping[str, Any], version: int
) -> Arrays:
    """From format `version` to the present one. Only residual models have changed."""
    arrays = dict(tensors), dict(settings)
    if settings["editor"]["kind"] == "residual":
        for migrate in (_from_format_1, _from_format_2)[version - 1 :]:
            arrays = migrate(*arrays)
    return arrays


def _from_format_1(tensors: dict[str, Tensor], settings: dict[str, Any]) -> Arrays:
    """No variations, and no calibration."""
    actions, _, size = tensors["editor/linear.adaptations.levels"].shape
    labels = tensors["editor/linear.label_mean"]
    added = {
        "editor/linear.variations": torch.zeros(actions, 0, size),
        "editor/linear.strength_spread": torch.tensor(_FORMAT_1_STRENGTH_SPREAD),
        "editor/estimator.frequencies": torch.ones_like(labels),
        "editor/estimator.sharpness": torch.ones_like(labels),
        "editor/estimator.standard_errors": torch.ones_like(labels),
    }
    return tensors | added, _with(settings, variations=0, calibrated=False)


def _from_format_2(tensors: dict[str, Tensor], settings: dict[str, Any]) -> Arrays:
    """Its network stays, as the corrector."""
    renamed = {k.replace("editor/network.", "editor/corrector."): v for k, v in tensors.items()}
    return renamed, _with(settings, corrector=True)


def _with(settings: dict[str, Any], **added: Any) -> dict[str, Any]:
    editor = settings["editor"]
    return settings | {"editor": editor | {"settings": {**editor["settings"], **added}}}
