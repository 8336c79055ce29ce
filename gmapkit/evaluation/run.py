"""Score a model's edits, beside the baselines, on subjects that it was not trained on."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import numpy as np
import torch

from gmapkit.atomic import PathLike, write_json
from gmapkit.data.dataset import open_dataset
from gmapkit.data.sample import Sample, some_subjects
from gmapkit.data.schema import Categorical, Schema
from gmapkit.errors import InputError
from gmapkit.evaluation import metrics
from gmapkit.evaluation.cases import NO_TRUTH, Case, choose_cases, opposite_cases
from gmapkit.evaluation.faces import Faces
from gmapkit.evaluation.judge import Judge
from gmapkit.evaluation.report import SUBJECT, Report
from gmapkit.mesh.normals import vertex_normals
from gmapkit.models import baselines
from gmapkit.models.model import Model
from gmapkit.outputs import OutputGuard
from gmapkit.progress import Progress, silent
from gmapkit.training.folder import RunFolder

MAX_TEST_MESHES, MAX_FITTING_MESHES = 2000, 20_000
OUTPUTS = ("evaluation.json", "errors.png", "tsne.png")
_JUDGE_MESHES = 4000
_FOLDS = 5
_BATCH = 32
_FARTHEST_MM = 1e7


def evaluate(
    model: Model,
    data: PathLike,
    *,
    train: PathLike | None = None,
    out: PathLike | None = None,
    force: bool = False,
    estimate_source: bool = False,
    all_subjects: bool = False,
    max_meshes: int = MAX_TEST_MESHES,
    units: str | None = None,
    progress: Progress = silent,
) -> Report:
    """Evaluate on `data`, and write `OUTPUTS` into the folder `out` if one is given.

    Baselines are fitted on `train`; without it, on the model's own training data where that can
    be found, and otherwise by cross-validation on `data`. Unless `all_subjects` is set, a
    subject is not scored if the model was trained on one of its meshes, or on a subject of that
    name in the training data. With `estimate_source`, the model is not told its input's labels.
    """
    if out is not None:
        OutputGuard([], force).check(*(Path(out, name) for name in OUTPUTS))

    def open_faces(path: PathLike) -> Faces:
        return Faces(open_dataset(path, schema=model.schema, units=units, progress=progress), model)

    faces = open_faces(data)
    known = set() if all_subjects else _training_subjects(faces, model)
    others = None if train is None else open_faces(train)
    if others is None and not known:
        others = _recorded_training_data(model, open_faces)
    if others is not None and not all_subjects:
        known |= _training_subjects(others, model)
    recognises = len(_training_digests(model)) > 0
    if not (recognises or all_subjects) and others is not None and "trained on" in model.provenance:
        known |= set(others.dataset.subject_names)
    trained_on = _has_subject(faces, known)
    if trained_on.all():
        raise InputError(
            f"The model was trained on every subject in {data}. Evaluate it on other people, or "
            "pass --all-subjects if these only share their names with its training subjects."
        )
    rows = some_subjects(faces.subjects, np.flatnonzero(~trained_on), max_meshes)
    cases = choose_cases(model.schema, faces.labels, faces.subjects, rows)
    if not cases:
        raise InputError(
            f"No mesh in {data} has a label that the model knows.\n{model.schema.describe()}"
        )

    fitting_rows = np.flatnonzero(trained_on)
    if others is not None:
        scored = {faces.dataset.subject_names[subject] for subject in faces.subjects[rows]}
        fitting_rows = np.flatnonzero(~_has_subject(others, set() if all_subjects else scored))
    folds, fitted_on = _folds(faces, rows, cases, others or faces, fitting_rows)

    edit = _model_method(model, estimate_source)
    inputs = np.unique([case.row for case in cases])[: 4 * _BATCH]
    report = Report(
        {
            "subjects": len(np.unique(faces.subjects[rows])),
            "vertices": len(faces.template),
            "source_labels": "estimated" if estimate_source else "given",
            "baselines": fitted_on,
            "no_change_mm": round(_no_change_error(edit, Sample(faces, inputs)), 5),
            "notes": _notes(faces, rows, int((~trained_on).sum())),
        },
        back=Report({}),
    )
    if not (recognises or all_subjects or train) and "trained on" in model.provenance:
        report.facts["notes"].append(
            "the model is outside its run's folder, so any of its training subjects here could "
            "not be recognised and left out; pass --train"
        )
    done, total = 0, len(cases) + len(opposite_cases(cases, faces.labels))
    for fitting, own_cases in folds:
        progress("Scoring edits", done, total)
        for count in _score(model.schema, edit, faces, own_cases, fitting, report):
            done += count
            progress("Scoring edits", done, total)

    if out is not None:
        from gmapkit.evaluation.figures import draw_figures

        heat_file, tsne_file = (Path(out, name) for name in OUTPUTS[1:])
        draw_figures(report, model, edit, faces, rows, heat_file, tsne_file, progress)
        write_json(report.to_json(), Path(out, OUTPUTS[0]))
    return report


def _training_digests(model: Model) -> np.ndarray:
    if len(model.training_digests) or not model.path:
        return model.training_digests
    return RunFolder(model.path.parent).recorded_digests()


def _training_subjects(faces: Faces, model: Model) -> set[str]:
    """The names of the subjects that have a mesh on which the model was trained."""
    seen = faces.subjects[np.isin(faces.dataset.digests, _training_digests(model))]
    return {faces.dataset.subject_names[subject] for subject in np.unique(seen)}


def _recorded_training_data(model: Model, open_faces: Callable[[Path], Faces]) -> Faces | None:
    """The dataset that the model's run folder names, unless it has moved or changed since."""
    if model.path and (path := RunFolder(model.path.parent).recorded_data()):
        with suppress(InputError, OSError):
            faces = open_faces(path)
            return faces if _training_subjects(faces, model) else None
    return None


def _has_subject(faces: Faces, names: set[str]) -> np.ndarray:
    return np.array([name in names for name in faces.dataset.subject_names])[faces.subjects]


def _folds(
    faces: Faces, rows: np.ndarray, cases: list[Case], others: Faces, other_rows: np.ndarray
) -> tuple[list[tuple[Sample | None, list[Case]]], str]:
    """What to fit the baselines on for each share of the cases, and that in words."""
    if len(other_rows):
        chosen = some_subjects(others.subjects, other_rows, MAX_FITTING_MESHES)
        root = others.dataset.listing.root
        where = f"fitted on {len(chosen):,} meshes of other subjects in {root}"
        return [(Sample(others, chosen), cases)], where
    subjects = np.unique(faces.subjects[rows])
    if len(subjects) == 1:
        return [(None, cases)], "none, since there is no other subject to fit them on; pass --train"
    fold_of = np.searchsorted(subjects, faces.subjects) % _FOLDS
    folds: list[tuple[Sample | None, list[Case]]] = [
        (Sample(faces, rows[fold_of[rows] != fold]), [c for c in cases if fold_of[c.row] == fold])
        for fold in np.unique(fold_of[[case.row for case in cases]])
    ]
    return folds, "cross-validated on these subjects, which understates them; pass --train"


def _model_method(model: Model, estimate_source: bool) -> baselines.Method:
    @torch.no_grad()
    def edit(faces: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        x, start, goal = (torch.from_numpy(a).to(model.device) for a in (faces, source, target))
        if estimate_source or start.isnan().any():
            kept = torch.zeros_like(start, dtype=torch.bool)
            for place in model.schema.slices.values():
                kept[:, place] = ~((goal - start)[:, place].abs() > 0).any(1, keepdim=True)
            start = torch.where(start.isnan() | estimate_source, model.editor.estimate(x), start)
            goal = torch.where(kept, start, goal)
        edited = model.editor.edit(x, start, goal).float().cpu().numpy()
        if not np.abs(edited).max() < _FARTHEST_MM:
            raise InputError("The model's results are not faces: its weights are damaged.")
        return edited

    return edit


def _no_change_error(edit: baselines.Method, sample: Sample) -> float:
    errors = []
    for place, faces in sample.chunks(_BATCH):
        same = edit(faces, sample.labels[place], sample.labels[place])
        errors.append(metrics.distances(metrics.fitted(same, faces), faces).mean(axis=1))
    return float(np.concatenate(errors).mean())


def _notes(faces: Faces, rows: np.ndarray, available: int) -> list[str]:
    notes, dataset = [], faces.dataset
    if len(rows) < available:
        notes.append(f"{len(rows):,} of {available:,} meshes were scored; see --max-meshes")
    if dataset.problems:
        notes.append(f"{len(dataset.problems):,} meshes were left out; `gmapkit info` lists them")
    for name, place in dataset.schema.slices.items():
        if unknown := int(np.isnan(faces.labels[rows, place.start]).sum()):
            notes.append(f"{unknown:,} meshes have no {name} that the model knows")
    return notes


def _score(
    schema: Schema,
    edit: baselines.Method,
    faces: Faces,
    cases: list[Case],
    sample: Sample | None,
    report: Report,
) -> Iterator[int]:
    """Add every method's scores to the report, yielding the number of cases in each batch."""
    methods = {"model": edit, "unchanged": baselines.unchanged}
    judge = ridge = None
    if sample:
        linear = methods["linear"] = baselines.LinearRegression(sample)
        ridge = methods["ridge"] = baselines.IdentityRidge(sample, schema, linear)
        sources = np.ma.masked_invalid(faces.labels[[case.row for case in cases]])
        methods["transfer"] = baselines.Transfer(
            linear, schema, faces.triangles, sources.mean(0).filled(np.nan)
        )
        fewer = some_subjects(sample.faces.subjects, sample.rows, _JUDGE_MESHES)
        judge = Judge(Sample(sample.faces, fewer), schema, linear)

    def group(case: Case) -> tuple[int, str, str]:
        order = (
            schema.names.index(case.attribute) if case.attribute in schema.names else schema.width
        )
        return order, case.attribute, case.label

    assert report.back is not None
    for scored, own in ((report, cases), (report.back, opposite_cases(cases, faces.labels))):
        for (_, name, label), members in groupby(sorted(own, key=group), group):
            # Equal sources side by side, so that each ridge regression is fitted once.
            alike = sorted(members, key=lambda case: faces.labels[case.row].tobytes())
            for start in range(0, len(alike), _BATCH):
                batch = alike[start : start + _BATCH]
                subjects = {SUBJECT: faces.subjects[[case.row for case in batch]]}
                for method, scores, errors in _score_batch(schema, methods, judge, faces, batch):
                    scored.add((name, label, method), scores | subjects, errors)
                yield len(batch)
        for name in {case.attribute for case in own} - (ridge.attributes if ridge else set()):
            scored.discard(name, "ridge")


def _score_batch(
    schema: Schema,
    methods: dict[str, baselines.Method],
    judge: Judge | None,
    faces: Faces,
    batch: list[Case],
) -> Iterator[tuple[str, dict[str, np.ndarray], np.ndarray | None]]:
    rows, target = np.array([case.row for case in batch]), np.array([case.target for case in batch])
    inputs, source, name = faces[rows], faces.labels[rows], batch[0].attribute

    def judged(results: np.ndarray) -> dict[str, np.ndarray]:
        if judge is None:
            return {}
        scores = {"identity_drift_mm": judge.identity_drift(results, inputs, source, target)}
        if name in schema.names:
            attribute = schema.attribute(name)
            miss = judge.miss(attribute, results, target[:, schema.slices[name]])
            if isinstance(attribute, Categorical):
                scores["target_seen"] = 1 - miss
            else:
                scores["target_error"] = miss * (attribute.high - attribute.low) / 2
        return scores

    truth = None
    if batch[0].truth != NO_TRUTH:
        truth = faces[np.array([case.truth for case in batch])]
        true_normals = vertex_normals(truth, faces.triangles)
        yield "real", judged(truth), None
    for method, edit in methods.items():
        results = edit(inputs, source, target)
        scores, errors = judged(results), None
        back = metrics.fitted(edit(results, target, source), inputs)
        scores["cycle_mm"] = metrics.distances(back, inputs).mean(axis=1)
        if truth is not None:
            misses, errors = metrics.compare(results, truth, true_normals, faces.triangles)
            scores |= misses
        yield method, scores, errors
