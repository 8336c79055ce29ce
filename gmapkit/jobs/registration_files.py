"""Register scan files, and write each fit with its report and its picture."""

import hashlib
import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

from gmapkit.atomic import PathLike, write_json
from gmapkit.errors import InputError
from gmapkit.jobs.registered_dataset import ScanLabels
from gmapkit.mesh.face.units import named_unit
from gmapkit.mesh.io import SUFFIXES, read_mesh, write_mesh
from gmapkit.mesh.io.batch import Batch, Outcome, Task, format_suffix, plan
from gmapkit.mesh.io.colours import colours_at
from gmapkit.mesh.io.files import read_bytes
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.registration import PoorFit, Registration, read_landmarks, register
from gmapkit.mesh.registration.template import prepare
from gmapkit.mesh.threads import one_blas_thread, thread_count
from gmapkit.pictures.fit import fit_picture
from gmapkit.pictures.sheet import save_picture
from gmapkit.progress import Progress, silent

REPORT_VERSION = 1
PROGRESS_SECONDS = 0.2


class _Lead(NamedTuple):
    """A person's first good fit, whose identity their other scans take."""

    source: str
    fit: Callable[[], Registration]


def register_files(
    scans: Sequence[PathLike],
    out: PathLike,
    *,
    template: PathLike | None = None,
    model: PathLike | None = None,
    landmarks: PathLike | None = None,
    units: str | None = None,
    file_format: str | None = None,
    accept_poor: bool = False,
    shared_identity: bool = True,
    force: bool = False,
    progress: Progress = silent,
) -> list[Outcome]:
    """Do what `gmapkit register` does. With no `template` or `model`, fit the bundled model's."""
    if units is not None:
        named_unit(units)
    tasks = _tasks(scans, out, file_format)
    labels = ScanLabels.of(scans, tasks, Path(out))
    batch = Batch("register", tasks, landmarks, [template, model], force)
    if labels:
        labels.check(batch.guard)
    marks = None if landmarks is None else read_landmarks(landmarks)
    mesh = _template(template, model)
    people = labels.people() if labels and shared_identity else [[task] for task in tasks]
    run = _Run(batch, mesh, marks, units, accept_poor, force)
    # BLAS's idle threads would fight these for the cores.
    with one_blas_thread():
        prepare(mesh)  # a bad template ends the run, instead of failing every scan
        outcomes = run.outcomes(people, progress)
    if labels:
        labels.write(outcomes)
    return outcomes


@dataclass
class _Run:
    """Each thread takes one person's scans at a time."""

    batch: Batch
    template: Mesh
    landmarks: Any
    units: str | None
    accept_poor: bool
    force: bool
    _stopped: Event = field(default_factory=Event)
    _done: dict[Path, Outcome] = field(default_factory=dict)

    def outcomes(self, people: list[list[Task]], progress: Progress) -> list[Outcome]:
        tasks = self.batch.tasks
        with ThreadPoolExecutor(thread_count()) as pool:
            try:
                waiting = {pool.submit(self._person, scans) for scans in people}
                while waiting:
                    progress("Registering", len(self._done), len(tasks))
                    finished, waiting = wait(waiting, PROGRESS_SECONDS)
                    for future in finished:
                        future.result()
            finally:
                self._stopped.set()
        return [self._done[task.input] for task in tasks]

    def _person(self, scans: list[Task]) -> None:
        lead = None
        for task in scans:
            if self._stopped.is_set():
                return
            result = self.batch.attempt(self._one, task, lead)
            self._done[task.input], lead = (result, lead) if isinstance(result, Outcome) else result

    def _one(self, task: Task, lead: _Lead | None) -> tuple[Outcome, _Lead | None]:
        """Also returns the lead for the person's next scan."""
        (target,) = task.outputs
        source = self._source(task, lead)
        files = target, Path(f"{target}.json"), Path(f"{target}.png")
        resumes = len(self.batch.tasks) > 1 and not self.force
        earlier = _earlier_report(files[1], source) if resumes else {}
        if earlier and all(file.is_file() for file in files):
            # A lead is fitted again only if another scan needs it, and gives the same fit.
            again = _Lead(source, cache(lambda: self._fit(read_mesh(task.input), None, [])))
            outcome = Outcome(task.input, task.outputs, report=f"{target}: already registered")
            return outcome, lead or (None if earlier.get("problems") else again)
        self.batch.guard.check(*(file for file in files if not (earlier and file.is_file())))

        scan, notes = read_mesh(task.input), list[str]()
        try:
            fit = self._fit(scan, lead, notes)
        except PoorFit as poor:
            # It has a name of its own, so that it does not block a second try.
            if self.batch.guard.obstacle(shown := f"{target}.poor.png"):
                raise
            save_picture(fit_picture(scan, self.template, poor.registration), shown)
            raise InputError(f"{poor} {shown} shows it, and --accept-poor keeps it.") from poor
        picture = fit_picture(scan, self.template, fit)
        unit = scan.millimetres_per_unit or fit.report.millimetres_per_unit
        result = replace(self.template, vertices=fit.vertices, millimetres_per_unit=unit)
        colours, unread = colours_at(scan, fit.vertices)
        if colours is not None:
            result = replace(result, colors=colours, document=None)
        # The report comes first, and tells a later run that the other two are its own. The
        # picture comes last, and tells that they are whole.
        files[2].unlink(missing_ok=True)
        write_json({"version": REPORT_VERSION, **asdict(fit.report), "source": source}, files[1])
        write_mesh(result, target)
        save_picture(picture, files[2])
        report = fit.report.describe() if len(self.batch.tasks) == 1 else f"{target}: {fit.report}"
        own = None if fit.report.problems else _Lead(source, lambda: fit)
        return Outcome(task.input, task.outputs, notes + unread, report=report), lead or own

    def _fit(self, scan: Mesh, lead: _Lead | None, notes: list[str]) -> Registration:
        fit = partial(register, scan, self.template, self.landmarks, units=self.units)
        if lead:
            with suppress(PoorFit):
                return fit(same_person=lead.fit())
            notes.append("it did not fit with its subject's identity, so it was fitted by itself.")
        return fit(accept_poor=self.accept_poor)

    def _source(self, task: Task, lead: _Lead | None) -> str:
        """A digest of what a fit in a batch depends on."""
        options = self.units, self.accept_poor, lead and lead.source
        digest = hashlib.sha256(repr(options).encode())
        digest.update(self.template.vertices.tobytes() + self.template.faces.tobytes())
        digest.update(read_bytes(task.input))
        return digest.hexdigest()[:32]


def _earlier_report(path: Path, source: str) -> dict[str, Any]:
    """The report at `path` if it was made from `source`, or else nothing."""
    try:
        report = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return report if isinstance(report, dict) and report.get("source") == source else {}


def _tasks(scans: Sequence[PathLike], out: PathLike, file_format: str | None) -> list[Task]:
    # A registered mesh is its vertex order, so a scan's own format (STL, say) is no default.
    named = Path(out).suffix if file_format is None and not Path(out).is_dir() else ""
    suffix = named.lower() or format_suffix(file_format)
    if suffix == ".stl":
        raise InputError("STL keeps no vertex order, which is what a fit is. Write PLY or OBJ.")
    return plan(scans, out, [""], suffix if suffix in SUFFIXES else ".ply")


def _template(template: PathLike | None, model: PathLike | None) -> Mesh:
    if template is not None and model is not None:
        raise InputError("Give --template or --model, not both.")
    if template is not None:
        return read_mesh(template)
    from gmapkit.models.model import load_model

    return load_model(model).template
