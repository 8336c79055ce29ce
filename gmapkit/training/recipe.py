"""What the training loop asks of a recipe."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor, nn
from torch.optim import Optimizer

from gmapkit.models.editor import Editor
from gmapkit.progress import Progress
from gmapkit.training.examples import Examples
from gmapkit.training.settings import Settings
from gmapkit.training.world import World

HELD_OUT, VERDICT = "held out", "network"


@dataclass(frozen=True)
class Step:
    index: int
    """How many steps came before this one."""
    fraction: float
    """The share of the run's steps or minutes that is used, from 0 to 1. Drives schedules."""
    rng: np.random.Generator
    """Seeded by the run's seed and `index`, alike in every process: see `World.share`.

    Torch's own generators are seeded for each step too, differently in each process.
    """


class Recipe(ABC):
    """One way to train an editor.

    A new run calls `fit`, then `start` with its result. A resumed run calls `start` with the
    checkpoint's editor, and then restores the parts that `start` returned. Whatever else a
    recipe remembers from one step to the next is lost on resuming.
    """

    default_steps: ClassVar[int | None] = None
    """The budget where the settings give none. Without one, it trains while the score falls."""
    min_gain: ClassVar[float] = 0.01
    """Scores this near count as equal: no reason to train on, nor to keep the earlier weights."""
    keeps_best: bool = True
    """Whether the model gets the weights with the lowest validation score, or the last ones."""
    validations: int = 20
    """How often to validate, at equal shares of the budget, besides once before the first step."""

    def __init__(self, examples: Examples, settings: Settings, world: World) -> None:
        self.examples = examples
        self.settings = settings
        self.world = world
        self.findings: dict[str, str] = {}
        """What `fit` found out, for the model's provenance. A run ends by printing `HELD_OUT`."""

    @abstractmethod
    def fit(self, progress: Progress) -> Editor:
        """Make the editor from the training rows, with all that is known in closed form.

        Only the leading process calls it.
        """

    @abstractmethod
    def start(self, editor: Editor) -> dict[str, nn.Module | Optimizer]:
        """Get ready to train `editor` in place, which is on the device.

        Returns, by name, what a checkpoint must hold besides it: optimizers, a critic, or the
        raw weights where `editor` holds their running average. Optimizers' states are restored,
        not their learning rates: set those in `step`.
        """

    @abstractmethod
    def step(self, step: Step) -> dict[str, Tensor]:
        """Train on one batch. Returns detached scalar losses, under the same names every time."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Figures for the editor on the validation rows; "score", where lower is better, is one.

        Only the leading process calls it, without gradients, and only if there are such rows.
        """

    def verdict(self) -> str:
        """What the last validation found, in words. A run ends by printing that of its weights."""
        return ""
