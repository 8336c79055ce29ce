"""An evaluation's pictures: where on the face each method errs, and the paper's t-SNE plot."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from gmapkit.atomic import atomic_path
from gmapkit.data.sample import Sample
from gmapkit.data.schema import Categorical, Schema
from gmapkit.evaluation.faces import Faces
from gmapkit.evaluation.report import Report
from gmapkit.evaluation.tables import METHODS
from gmapkit.models.baselines import Method
from gmapkit.models.model import Model
from gmapkit.pictures.heat import heat_colours
from gmapkit.pictures.render import render
from gmapkit.pictures.sheet import contact_sheet, save_picture
from gmapkit.progress import Progress

_MAX_COLUMNS = 8
_MAX_PANELS = 6
_POINTS = 600


def draw_figures(
    report: Report,
    model: Model,
    edit: Method,
    faces: Faces,
    rows: np.ndarray,
    heat_file: Path,
    tsne_file: Path,
    progress: Progress,
) -> None:
    """Write both pictures. Where one cannot be drawn, the report's notes say why."""
    if report.summed_errors:
        save_picture(error_maps(report, faces), heat_file)
    else:
        heat_file.unlink(missing_ok=True)
        report.facts["notes"].append("no heat maps: the data holds no true results")
    if find_spec("sklearn"):
        _plot_clusters(
            model.schema,
            *_generated_features(model, edit, Sample(faces, rows), progress),
            tsne_file,
        )
    else:
        tsne_file.unlink(missing_ok=True)
        report.facts["notes"].append("no t-SNE plot: it needs `pip install scikit-learn`")


def error_maps(report: Report, faces: Faces) -> np.ndarray:
    """A row for each method, and a column for each attribute and for the largest edits."""
    keys = list(report.summed_errors)
    columns: list[tuple[str, ...]] = list(dict.fromkeys(key[:1] for key in keys))
    sizes = {key[:2]: report.mean_errors([key]).mean() for key in keys if key[2] == "unchanged"}
    columns += sorted(sizes, key=lambda column: -sizes[column])
    methods = [method for method in METHODS if any(key[2] == method for key in keys)]
    cells = [
        (column, [key for key in keys if key[: len(column)] == column and key[2] == method])
        for method in methods
        for column in columns[:_MAX_COLUMNS]
    ]
    errors = [report.mean_errors(own) if own else None for _, own in cells]
    edited = [key for key in keys if key[2] != "unchanged"]
    limit = float(f"{max(np.quantile([report.mean_errors([k]) for k in edited], 0.99), 0.01):.2g}")
    pictures = [
        None
        if e is None
        else render(faces.template, faces.triangles, 200, colours=heat_colours(e, limit))
        for e in errors
    ]
    captions = [
        "" if e is None else f"{'all ' * (len(column) == 1)}{column[-1]}: {e.mean():.2f}"
        for (column, _), e in zip(cells, errors, strict=True)
    ]
    return contact_sheet(
        pictures,
        captions,
        columns=len(cells) // len(methods),
        row_titles=[METHODS[method] for method in methods],
        heat_scale=(limit, "mm"),
    )


@torch.no_grad()
def _generated_features(
    model: Model, edit: Method, sample: Sample, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """What the model's classifier sees in faces edited to random labels, and those labels."""
    rng = np.random.default_rng(0)
    inputs = Sample(sample.faces, rng.choice(sample.rows, _POINTS))
    targets = np.hstack(
        [
            np.eye(attribute.width)[rng.integers(attribute.width, size=_POINTS)]
            if isinstance(attribute, Categorical)
            else rng.uniform(-1, 1, (_POINTS, 1))
            for attribute in model.schema.attributes
        ]
    ).astype(np.float32)
    features = []
    for place, faces in inputs.chunks(32):
        edited = torch.from_numpy(edit(faces, inputs.labels[place], targets[place]))
        features.append(model.editor.features(edited.to(model.device)).float().cpu().numpy())
        progress("Drawing the t-SNE plot", place.start, _POINTS)
    return np.concatenate(features), targets


def _plot_clusters(schema: Schema, features: np.ndarray, labels: np.ndarray, file: Path) -> None:
    from matplotlib import colormaps, rc_context
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch
    from sklearn.manifold import TSNE

    standardized = (features - features.mean(axis=0)) / features.std(axis=0).clip(1e-12)
    points = TSNE(max_iter=500, init="random", random_state=0).fit_transform(standardized)
    attributes = schema.attributes[:_MAX_PANELS]
    # Names are the user's text, and a dollar sign in one is no formula.
    with rc_context({"text.parse_math": False}), atomic_path(file) as partial:
        figure = Figure((6 * len(attributes), 4.8), layout="constrained")
        panels = figure.subplots(1, len(attributes), squeeze=False)[0]
        for axes, attribute in zip(panels, attributes, strict=True):
            axes.set(title=attribute.name, xticks=[], yticks=[])
            entries = labels[:, schema.slices[attribute.name]]
            if isinstance(attribute, Categorical):
                palette = colormaps["tab10" if attribute.width <= 10 else "tab20"]
                # In one call, so that no value is drawn over all the others.
                axes.scatter(*points.T, s=10, color=palette(entries.argmax(axis=1) % palette.N))
                names = attribute.values[: palette.N]
                keys = [Patch(color=palette(index)) for index in range(len(names))]
                axes.legend(keys, names, loc=(1.01, 0), fontsize=8, frameon=False)
            else:
                figure.colorbar(axes.scatter(*points.T, s=10, c=attribute.unscale(entries[:, 0])))
        figure.savefig(partial, dpi=110)
