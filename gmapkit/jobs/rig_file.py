"""Rig a head's file."""

from collections.abc import Sequence
from pathlib import Path

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.mesh.io.batch import Batch, Outcome, Task
from gmapkit.mesh.io.morph_targets import check_glb_name
from gmapkit.rigging.curves import read_curves
from gmapkit.rigging.run import rig


def rig_file(
    head: PathLike,
    out: PathLike,
    *,
    like: PathLike | None = None,
    animate: PathLike | None = None,
    fps: float | None = None,
    units: str | None = None,
    landmarks: PathLike | None = None,
    rigid: Sequence[str] = (),
    follow: Sequence[str] = (),
    force: bool = False,
) -> Outcome:
    """Do what `gmapkit rig` does."""
    check_glb_name(out)
    if fps is not None and animate is None:
        raise InputError("--fps is the rate of the curves, so it needs --animate.")
    batch = Batch("rig", [Task(Path(head), [Path(out)])], landmarks, [like, animate], force)
    batch.guard.check(out)
    curves = None if animate is None else read_curves(animate, fps)

    def work(task: Task) -> Outcome:
        rigged = rig(head, like, units=units, landmarks=landmarks, rigid=rigid, follow=follow)
        return Outcome(task.input, task.outputs, rigged.notes + rigged.save(out, curves))

    return batch.attempt(work, batch.tasks[0])
