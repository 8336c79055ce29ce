"""Translating files and folders. A bad file is reported, and the rest are done."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.mesh.face.units import named_unit
from gmapkit.mesh.io import read_mesh, write_mesh
from gmapkit.mesh.io.batch import Batch, Outcome, Task, format_suffix, plan
from gmapkit.mesh.io.morph_targets import write_morph_targets
from gmapkit.models.model import Model
from gmapkit.models.translation.mask import MaskLike
from gmapkit.models.translation.placement import Placement, place
from gmapkit.models.translation.targets import parse_source, parse_targets
from gmapkit.models.translation.translator import FACES_AT_ONCE, Translator
from gmapkit.progress import Progress, silent

if TYPE_CHECKING:
    from gmapkit.models.translation.preview import Preview

# What is held in memory at one time.
RESULTS_AT_ONCE = 256
FILE_BYTES_AT_ONCE = 2**26


def translate_files(
    model: Model,
    inputs: Sequence[PathLike],
    out: PathLike,
    to: Sequence[str],
    source: Sequence[str] = (),
    *,
    strength: float = 1.0,
    units: str | None = None,
    mask: MaskLike | None = None,
    landmarks: PathLike | None = None,
    file_format: str | None = None,
    morph_targets: bool = False,
    preview: PathLike | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> list[Outcome]:
    """Do what `gmapkit translate` does. `to` and `source` hold its NAME=VALUE texts."""
    targets = parse_targets(model.schema, to)
    given = parse_source(model.schema, source)
    job = Translator(model, [target.attributes for target in targets], given, strength, mask)
    if units is not None:
        named_unit(units)
    suffix = format_suffix(file_format)
    morph_targets |= len(targets) > 1 and Path(out).suffix.lower() == ".glb"
    if morph_targets and suffix not in (None, ".glb"):
        raise InputError(f"Only GLB holds morph targets. Leave out --format {file_format}.")
    folders = [""] if morph_targets else [target.folder for target in targets]
    tasks = plan(inputs, out, folders, ".glb" if morph_targets else suffix)
    names = [target.name for target in targets]
    batch = Batch("translate", tasks, landmarks, [mask], force)
    picture = None
    if preview is not None:
        from gmapkit.models.translation.preview import Preview  # drawing is slow to load

        picture = Preview(Path(preview), job, names)
        batch.guard.check(preview)
    morph_names = names if morph_targets else None
    return _Run(batch, job, morph_names, picture, units, landmarks).outcomes(progress)


@dataclass
class _Run:
    """Threads read, place and write the files, and the model sees several faces at a time."""

    batch: Batch
    job: Translator
    morph_names: list[str] | None
    picture: Preview | None
    units: str | None
    landmarks: PathLike | None

    def outcomes(self, progress: Progress) -> list[Outcome]:
        tasks, load = self.batch.tasks, partial(self.batch.attempt, self._load)
        outcomes: dict[Path, Outcome] = {}
        # BLAS's idle threads would fight these and torch's for the cores.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for chunk in _chunks(tasks):
                ready: list[tuple[Task, Placement]] = []
                for task, loaded in zip(chunk, pool.map(load, chunk), strict=True):
                    progress("Translating", len(outcomes) + len(ready), len(tasks))
                    if isinstance(loaded, Placement):
                        ready.append((task, loaded))
                    else:
                        outcomes[task.input] = loaded
                if ready:
                    outcomes.update((done.input, done) for done in self._edit(pool, ready))
        if self.picture:
            self.picture.save()
        return [outcomes[task.input] for task in tasks]

    def _load(self, task: Task) -> Placement:
        self.batch.guard.check(*task.outputs)
        return place(self.job.model, read_mesh(task.input), self.units, self.landmarks)

    def _edit(
        self, pool: ThreadPoolExecutor, ready: list[tuple[Task, Placement]]
    ) -> Iterator[Outcome]:
        tasks, placements = map(list, zip(*ready, strict=True))
        offsets = self.job.offsets(placements)
        save = partial(self.batch.attempt, self._save)
        for row, outcome in enumerate(pool.map(save, tasks, placements, offsets)):
            placement = placements[row]
            if self.picture and not outcome.error:
                self.picture.add(outcome.input.name, placement, offsets[row])
            idle = self.job.idle_note(placement, offsets[row])
            notes = [placement.registration, placement.warning, idle]
            # Estimates are least sure on foreign meshes. For a dataset they would be a flood.
            wanted = not idle and (len(self.batch.tasks) == 1 or placement.registration)
            if wanted and (seen := self.job.estimate_note(placement)):
                notes.append(f"taken to be {seen} (--from says otherwise)")
            yield outcome._replace(notes=[note for note in notes if note])

    def _save(self, task: Task, placement: Placement, offsets: np.ndarray) -> Outcome:
        shapes = self.job.shapes(placement, offsets)
        if self.morph_names is None:
            for vertices, path in zip(shapes, task.outputs, strict=True):
                write_mesh(placement.mesh.with_vertices(vertices), path)
        else:
            named = dict(zip(self.morph_names, shapes, strict=True))
            write_morph_targets(placement.mesh, named, task.outputs[0])
        return Outcome(task.input, task.outputs)


def _chunks(tasks: list[Task]) -> Iterator[list[Task]]:
    chunk: list[Task] = []
    size = 0
    for task in tasks:
        chunk.append(task)
        size += task.input.stat().st_size if task.input.is_file() else 0
        results = len(chunk) * len(task.outputs)
        if len(chunk) >= FACES_AT_ONCE or results >= RESULTS_AT_ONCE or size >= FILE_BYTES_AT_ONCE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
