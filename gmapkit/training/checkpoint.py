"""A checkpoint: the model, and everything else that the next step depends on."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from gmapkit.archive import check_alike, load_archive, parts_must_fit, save_archive
from gmapkit.atomic import PathLike
from gmapkit.models.migration import Arrays, migrate_model
from gmapkit.models.model import Model
from gmapkit.models.model_file import model_to_arrays, under_prefix, with_prefix
from gmapkit.training.budget import Position

FORMAT_VERSION = 3
_EARLIER_NETWORKS = "earlier networks"

Parts = Mapping[str, nn.Module | Optimizer]


@dataclass
class Checkpoint:
    tensors: dict[str, Tensor]
    settings: dict[str, Any]
    path: PathLike = "the checkpoint"

    @classmethod
    def of(
        cls,
        model: Model,
        parts: Parts,
        best: Mapping[str, Tensor],
        position: Position,
        identity: Mapping[str, Any],
    ) -> "Checkpoint":
        model_tensors, model_settings = model_to_arrays(model)
        tensors = with_prefix("model", model_tensors) | with_prefix("best", best)
        for name, part in parts.items():
            state = _optimizer_state(part) if isinstance(part, Optimizer) else part.state_dict()
            tensors |= with_prefix(f"parts/{name}", state)
        settings = {"model": model_settings, "position": asdict(position), "run": identity}
        return cls(tensors, settings)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        tensors, settings, version = load_archive(path, "checkpoint", FORMAT_VERSION)
        with parts_must_fit(path):
            if version < FORMAT_VERSION and settings["model"]["editor"]["kind"] == "residual":
                tensors, settings = _migrated(tensors, settings, version)
            Position(**settings["position"])
            return cls(tensors, settings | {"run": dict(settings["run"])}, path)

    def save(self, path: Path) -> None:
        save_archive(path, "checkpoint", FORMAT_VERSION, self.tensors, self.settings)

    @property
    def identity(self) -> dict[str, Any]:
        return self.settings["run"]

    @property
    def position(self) -> Position:
        return Position(**self.settings["position"])

    @property
    def best(self) -> dict[str, Tensor]:
        return under_prefix("best", self.tensors)

    def model(self) -> Model:
        with parts_must_fit(self.path):
            model = Model.from_arrays(under_prefix("model", self.tensors), self.settings["model"])
            if self.best:
                check_alike(self.best, model.editor.state_dict())
        return model

    def to_resume(self) -> "Checkpoint":
        """A run of the earlier networks keeps its best weights, and trains the new ones on top."""
        if not self.settings.get(_EARLIER_NETWORKS):
            return self
        model = under_prefix("model", self.tensors) | with_prefix("editor", self.best)
        position = self.settings["position"] | {"best_score": None}
        return Checkpoint(
            with_prefix("model", model), self.settings | {"position": position}, self.path
        )

    def restore(self, parts: Parts) -> None:
        if self.settings.get(_EARLIER_NETWORKS):
            return
        for name, part in parts.items():
            state = under_prefix(f"parts/{name}", self.tensors)
            with parts_must_fit(self.path):
                if isinstance(part, Optimizer):
                    _restore_optimizer(part, state)
                else:
                    check_alike(state, part.state_dict())
                    part.load_state_dict(state)


def _migrated(tensors: dict[str, Tensor], settings: dict[str, Any], version: int) -> Arrays:
    """The model and its best weights change alike."""
    model, best = under_prefix("model", tensors), under_prefix("best", tensors)
    if best:
        best = migrate_model(model | with_prefix("editor", best), settings["model"], version)[0]
    model, model_settings = migrate_model(model, settings["model"], version)
    tensors = with_prefix("model", model) | with_prefix("best", under_prefix("editor", best))
    return tensors, settings | {"model": model_settings, _EARLIER_NETWORKS: True}


def _optimizer_state(optimizer: Optimizer) -> dict[str, Tensor]:
    return {
        f"{number}/{name}": torch.as_tensor(value)
        for number, state in optimizer.state_dict()["state"].items()
        for name, value in state.items()
    }


def _restore_optimizer(optimizer: Optimizer, tensors: Mapping[str, Tensor]) -> None:
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    states: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        number, name = key.split("/")
        parameter = parameters[int(number)]
        # Fused optimizers walk a parameter and its moments in memory order, which files forget.
        same_shape = tensor.shape == parameter.shape and name != "step"
        states[int(number)][name] = (
            torch.empty_like(parameter).copy_(tensor) if same_shape else tensor
        )
    if isinstance(optimizer, Adam):  # whose fused step would write past the end of a short moment
        for index, state in states.items():
            moments = dict.fromkeys(("exp_avg", "exp_avg_sq"), parameters[index])
            check_alike(state, moments | {"step": torch.zeros(())})
    groups = optimizer.param_groups
    optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
    # Loading copies the groups, which would part a learning-rate tensor from its owner.
    optimizer.param_groups = groups
