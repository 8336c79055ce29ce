"""The folder of a run: which files it holds, and when it may be used again."""

import errno
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gmapkit.archive import load_archive, save_archive
from gmapkit.atomic import PathLike, write_json
from gmapkit.errors import InputError
from gmapkit.locks import locked
from gmapkit.models.model_file import NAME_IN_RUN
from gmapkit.training.checkpoint import Checkpoint

FORMAT_VERSION = 1
CHECKPOINTS_KEPT = 2
START_OVER = "Choose another folder, or add --force to start over in this one."


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.model = self.path / NAME_IN_RUN
        self.record = self.path / "run.json"
        self.digests = self.path / "training.digests"
        self.curves = self.path / "tensorboard"
        self._earlier = self.path / ".earlier-run"
        self._all_aside = self._earlier / "all-aside"
        self.data: Path | None = None
        """Where the dataset is. Only the record says so, since models get shared."""

    def picture(self, step: int) -> Path:
        return self.path / "pictures" / f"step-{step:09d}.png"

    def checkpoints(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.path.glob("checkpoints/step-*.safetensors"))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out, and tidy up after one that was killed."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, but a run needs a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.path / ".lock", wait=False))
            except BlockingIOError:
                raise InputError(f"Another run is training in {self.path} right now.") from None
            for folder in (self.path, self.path / "checkpoints", self.picture(0).parent):
                for leftover in folder.glob(".partial-*"):
                    leftover.unlink()
            self._settle()
            yield

    @contextmanager
    def explaining_failed_writes(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise InputError(
                f"Cannot write in {self.path}: {error.strerror}. What was saved before is intact. "
                "Make room there, then repeat the command."
            ) from error

    def resume(
        self, identity: Mapping[str, Any], report: Callable[[str], None]
    ) -> Checkpoint | None:
        """The newest readable checkpoint of that run, or None if the folder holds no run."""
        paths = self.checkpoints()
        for path in reversed(paths):
            try:
                checkpoint = Checkpoint.load(path)
            except InputError as error:
                report(f"Skipping a checkpoint: {error}")
                continue
            self._require_same_run(checkpoint.identity, identity)
            return checkpoint.to_resume()
        if paths or self.model.exists() or self.record.exists():
            raise InputError(
                f"{self.path} holds an earlier run, with no checkpoint to resume from. {START_OVER}"
            )
        return None

    def _require_same_run(self, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
        changes = [
            f"other {name}"
            if name in ("data", "map")
            else f"{name} {stored.get(name)}, not {value}"
            for name, value in wanted.items()
            if stored.get(name) != value
        ]
        if changes:
            raise InputError(
                f"{self.path} holds a run with {'; '.join(changes)}. "
                f"To resume it, repeat the settings in {self.record}. {START_OVER}"
            )

    @contextmanager
    def replacing(self) -> Iterator[None]:
        """Set the earlier run aside. It comes back, unless the block writes a new record."""
        try:
            for path in self._files():
                _move(path, self._earlier / path.relative_to(self.path))
            self._all_aside.mkdir(parents=True)
            yield
        finally:
            self._settle()

    def _settle(self) -> None:
        """Finish or undo a replacement. A kill at any point leaves it to be settled again."""
        earlier = [path for path in self._earlier.rglob("*") if path.is_file()]
        if self._all_aside.exists():
            replaced = self.record.exists()
            for path in earlier if replaced else self._files():
                path.unlink()
            self._all_aside.rmdir()
        for path in filter(Path.exists, earlier):
            _move(path, self.path / path.relative_to(self._earlier))
        if self._earlier.exists():
            shutil.rmtree(self._earlier)

    def _files(self) -> list[Path]:
        """A run's own, and nothing else."""
        pictures = self.picture(0).parent.glob("step-*.png")
        events = self.curves.glob("events.out.tfevents.*.gmapkit")
        named = filter(Path.exists, (self.model, self.record, self.digests))
        return [*named, *pictures, *events, *self.checkpoints()]

    def save(self, checkpoint: Checkpoint) -> None:
        step = checkpoint.position.step
        newest = self.path / "checkpoints" / f"step-{step:09d}.safetensors"
        checkpoint.save(newest)
        # Any with a later number was unreadable when the run resumed.
        kept = [path for path in self.checkpoints() if path <= newest][-CHECKPOINTS_KEPT:]
        for path in set(self.checkpoints()) - set(kept):
            path.unlink()

    def write_record(self, record: Mapping[str, Any]) -> None:
        record = {"format": FORMAT_VERSION, **record, "data_path": str(self.data)}
        write_json(record, self.record)

    def write_digests(self, digests: np.ndarray) -> None:
        """These tell whether a mesh was trained on, so they stay out of the model file."""
        save_archive(
            self.digests,
            "digest list",
            FORMAT_VERSION,
            {"digests": torch.tensor(np.unique(digests))},
            {},
        )

    def recorded_digests(self) -> np.ndarray:
        if not self.digests.exists():
            return np.zeros(0, np.int64)
        tensors = load_archive(self.digests, "digest list", FORMAT_VERSION).tensors
        return tensors.get("digests", torch.zeros(0)).long().numpy()

    def recorded_data(self) -> Path | None:
        """Where the dataset was when the run last started, if there is a record of that."""
        try:
            return Path(json.loads(self.record.read_bytes())["data_path"])
        except (OSError, ValueError, LookupError, TypeError):
            return None


def _move(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    path.replace(target)
