"""The training loop: steps, validation and checkpoints until the budget is used."""

import math
import signal
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gmapkit.errors import InputError
from gmapkit.models.model import Model
from gmapkit.models.model_file import write_model
from gmapkit.progress import Progress
from gmapkit.training.budget import UNCHECKED_STEPS, Budget, Position
from gmapkit.training.checkpoint import Checkpoint
from gmapkit.training.folder import RunFolder
from gmapkit.training.monitor import Monitor
from gmapkit.training.process import deferred_signals, seed_torch
from gmapkit.training.recipe import VERDICT, Recipe, Step

# Reading the losses makes the host wait for the GPU, so it is not done on every step.
STEPS_BETWEEN_READINGS = 25
SECONDS_BETWEEN_PICTURES = 30
SECONDS_BETWEEN_CHECKPOINTS = 120
MAX_TIME_SAVING = 0.02
SECONDS_TO_EXIT = 0.5


class Loop:
    """Call `open` for a new run or `resume` for a saved one, then `run`."""

    def __init__(
        self,
        recipe: Recipe,
        model: Model,
        folder: RunFolder,
        identity: Mapping[str, Any],
        progress: Progress,
        report: Callable[[str], None],
        started: float,
        checkpoint_seconds: float | None,
    ) -> None:
        self.recipe, self.model, self.folder, self.identity = recipe, model, folder, identity
        self.progress, self.report = progress, report
        self.parts = recipe.start(model.to(recipe.world.device).editor)
        self.position = Position()
        if not len(recipe.examples.validation):
            self.position.horizon = UNCHECKED_STEPS
        self.best: dict[str, Tensor] = {}
        self.monitor: Monitor | None = None  # only the leading process has one
        self._started, self._checkpoint_seconds = started, checkpoint_seconds
        self._unread: list[Tensor] = []
        self._loss_names: list[str] = []
        self._next_picture, self._next_checkpoint = 0.0, math.inf

    def open(self) -> None:
        """Validate and save the starting point, which also shows what closing will cost."""
        if not self.recipe.world.leads:
            return
        self.monitor = Monitor(self.folder, self.recipe.examples, 0)
        started = time.monotonic()
        for work in (self._validate, self._save):
            work()
            # Optimizers' states will make the checkpoint larger.
            self.position.closing_seconds = 1.5 * (time.monotonic() - started) + SECONDS_TO_EXIT
        self.folder.write_record(self.identity)

    def resume(self, checkpoint: Checkpoint) -> None:
        self.position, self.best = checkpoint.position, checkpoint.best
        self._started -= self.position.seconds
        checkpoint.restore(self.parts)
        if self.recipe.world.leads:
            self.monitor = Monitor(self.folder, self.recipe.examples, self.position.step + 1)
            # The run may have been killed between its checkpoint and these.
            self._save_model()
            self.folder.write_record(self.identity)

    def run(self) -> None:
        """Train to the end, and leave the editor with the weights of the model file."""
        position, world = self.position, self.recipe.world
        budget = Budget(self.recipe.settings, position, self._started)
        self._plan_checkpoint(position.closing_seconds)
        with deferred_signals() as signals:
            position.horizon = world.from_leader(position.horizon)
            (spent,) = world.maximum(budget.fraction(position.step))
            while position.fraction < 1:
                if spent < 1:
                    self._step()
                spent, stop, save, diverged = world.maximum(
                    budget.fraction(position.step),
                    max(signals, default=0),
                    world.leads and time.monotonic() >= self._next_checkpoint,
                    len(self._unread) >= self._reading_interval() and not self._read_losses(),
                )
                if diverged:
                    raise self._divergence()
                rounds = self.recipe.validations
                validate = int(spent * rounds) > int(position.fraction * rounds) or spent >= 1
                position.fraction = spent
                if validate and position.step:
                    self._validate()
                    if self.recipe.settings.minutes is None:
                        position.horizon = world.from_leader(position.horizon)
                        position.fraction = spent = budget.fraction(position.step)
                if save or stop or spent >= 1:
                    self._save()
                if stop and spent < 1:
                    self.report(f"Saved at step {position.step:,}. Repeat the command to resume.")
                    raise (
                        KeyboardInterrupt if stop == signal.SIGINT else SystemExit(128 + int(stop))
                    )
                self.progress("Training", spent, 1)
        if position.step == 0 and self.recipe.settings.minutes:
            self.report("Setting up took all the time, so no step ran. Allow more --minutes.")
        if best := world.from_leader(self.best):
            self.model.editor.load_state_dict(best)

    def _save_model(self) -> None:
        """Write the best validated weights if the recipe keeps them, else the present ones."""
        position = self.position
        self.model.provenance["steps"] = position.step
        if self.best:
            self.model.provenance["weights from step"] = position.best_step
        write_model(self.model, self.folder.model, self.best)

    def _step(self) -> None:
        world, seed, index = self.recipe.world, self.recipe.settings.seed, self.position.step
        # Seeding each step afresh leaves no generator state to save.
        rng = np.random.default_rng([seed, index + 1])
        seed_torch(int(rng.integers(2**62)) + world.rank, world.device)
        losses = self.recipe.step(Step(index, self.position.fraction, rng))
        self.position.step += 1
        if losses:
            self._loss_names = list(losses)
            self._unread.append(torch.stack([loss.detach().float() for loss in losses.values()]))

    def _reading_interval(self) -> int:
        # On a CPU a step may take minutes, and looking at its losses is free.
        on_cpu = self.recipe.world.device.type == "cpu"
        if on_cpu and self._unread and not self._unread[-1].isfinite().all():
            return 1
        return STEPS_BETWEEN_READINGS

    def _read_losses(self) -> bool:
        """Log the mean losses since the last reading. Returns whether they are finite."""
        means = torch.stack(self._unread).mean(0).tolist() if self._unread else []
        self._unread.clear()
        if self.monitor is not None and means:
            self.monitor.log(dict(zip(self._loss_names, means, strict=True)), self.position.step)
        return all(map(math.isfinite, means))

    @torch.no_grad()
    def _validate(self) -> None:
        if self.monitor is None:
            return
        position, editor = self.position, self.model.editor
        if not self._read_losses():
            raise self._divergence()
        if len(self.recipe.examples.validation):
            figures = self.recipe.validate()
            score = figures["score"]
            if not math.isfinite(score):
                raise self._divergence()
            self.monitor.log(figures, position.step, "validation/")
            position.extend_if_gaining(score, self.recipe.min_gain)
            best = math.inf if position.best_score is None else position.best_score
            if score < best + self.recipe.min_gain or not self.recipe.keeps_best:
                position.best_score, position.best_step = min(score, best), position.step
                if verdict := self.recipe.verdict():
                    self.model.provenance[VERDICT] = verdict
                if self.recipe.keeps_best:
                    self.model.provenance["validation score"] = float(f"{score:.4g}")
                    self.best = {k: v.to("cpu", copy=True) for k, v in editor.state_dict().items()}
            shown = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
            self.report(f"Step {position.step:,}: {shown}")
        if position.fraction >= 1 or time.monotonic() >= self._next_picture:
            self.monitor.draw(editor, position.step)
            self._next_picture = time.monotonic() + SECONDS_BETWEEN_PICTURES

    def _save(self) -> None:
        if not self.recipe.world.leads:
            return
        started = time.monotonic()
        self.position.seconds = started - self._started
        checkpoint = Checkpoint.of(self.model, self.parts, self.best, self.position, self.identity)
        weights = self.model.editor.parameters()
        if not (self._read_losses() and all(each.sum().isfinite() for each in weights)):
            raise self._divergence()
        self.folder.save(checkpoint)
        self._save_model()
        self._plan_checkpoint(time.monotonic() - started)

    def _plan_checkpoint(self, cost: float) -> None:
        wait = self._checkpoint_seconds
        if wait is None:
            wait = max(SECONDS_BETWEEN_CHECKPOINTS, cost / MAX_TIME_SAVING)
        self._next_checkpoint = time.monotonic() + wait

    def _divergence(self) -> InputError:
        if self.best:
            self._save_model()
        return InputError(
            f"Training diverged: by step {self.position.step:,} a loss or weight was not finite. "
            f"The last good checkpoint and model in {self.folder.path} are intact. Start a new "
            "run with a lower --learning-rate, or with --precision float32."
        )
