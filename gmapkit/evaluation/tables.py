"""An evaluation's JSON as text."""

from collections.abc import Iterable
from io import StringIO
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

METHODS = {
    "model": "model",
    "unchanged": "unchanged input",
    "linear": "linear regression",
    "ridge": "ridge on identity",
    "transfer": "deformation transfer",
    "real": "real faces",
}
COLUMNS = {
    "vertex_mean_mm": ("vertex mm\nmean", ".3f"),
    "vertex_rms_mm": ("\nRMS", ".3f"),
    "normal_mean_deg": ("normal deg\nmean", ".2f"),
    "normal_rms_deg": ("\nRMS", ".2f"),
    "identity_drift_mm": ("identity\ndrift mm", ".3f"),
    "cycle_mm": ("cycle\nmm", ".3f"),
    "target_seen": ("target\nseen", ".1%"),
    "target_error": ("target\nerror", ".1f"),
}
ERROR, INTERVAL = "vertex_mean_mm", "vertex_mean_ci95_mm"
BACK = "back from each true result"

Summary = dict[str, dict[str, float]]


def describe_scores(data: dict[str, Any], details: bool) -> str:
    sections = data["attributes"]
    back = {name: each["back"] for name, each in sections.items() if "back" in each}
    blocks = [
        f"{data['subjects']:,} subjects that the model was not trained on, "
        f"{data['vertices']:,} vertices\n"
        f"baselines and classifier: {data['baselines']}\n"
        f"asked to change nothing, the model moves a face {data['no_change_mm']:.3f} mm"
        + "".join(f"\n{note}" for note in data["notes"]),
        f"mean vertex error in mm, ± 95% over subjects\n{_overview(sections)}",
        *([f"{BACK}\n{_overview(back)}"] if back else []),
    ]
    return "\n\n".join([*blocks, *(_details(data) if details else ())])


def with_interval(mean: float, half_width: float | None, sign: str = "") -> str:
    return f"{mean:{sign}.3f}" + ("" if half_width is None else f" ± {half_width:.3f}")


def _overview(sections: dict[str, Any]) -> str:
    baselines = [
        method
        for method in list(METHODS)[1:]
        if any(ERROR in each["methods"].get(method, ()) for each in sections.values())
    ]
    rows = []
    for name, section in sections.items():
        methods, model = section["methods"], section["methods"]["model"]
        error = with_interval(model[ERROR], model.get(INTERVAL)) if ERROR in model else "no truth"
        others = (_number(methods.get(method, {}), ERROR) for method in baselines)
        judged = (_number(model, metric) for metric in ("target_seen", "target_error"))
        rows.append([name, f"{section['edits']:,}", error, *others, *judged])
    return table(["", "edits", "model", *baselines, "target seen", "target error"], rows)


def _details(data: dict[str, Any]) -> Iterable[str]:
    answered = [n for n, each in data["attributes"].items() if ERROR in each["methods"]["model"]]
    for attribute, section in data["attributes"].items():
        remark = "" if attribute in answered else ", with no true result in the data"
        title = f"{attribute}: {section['edits']:,} edits{remark}"
        yield f"{title}\n{_method_table(section['methods'])}"
        if attribute in answered and len(section["labels"]) > 1:
            yield _label_table(section["labels"])
    if len(answered) > 1:
        title = f"all {data['overall']['edits']:,} edits with a true result"
        yield f"{title}\n{_method_table(data['overall']['methods'])}"


def _method_table(methods: Summary) -> str:
    metrics = [metric for metric in COLUMNS if any(metric in row for row in methods.values())]
    rows = [[METHODS[name], *(_number(row, m) for m in metrics)] for name, row in methods.items()]
    return table(["", *(COLUMNS[metric][0] for metric in metrics)], rows)


def _label_table(labels: dict[str, Any]) -> str:
    methods = [m for m in next(iter(labels.values()))["methods"] if m != "real"]
    rows = [
        [label, *(_number(section["methods"].get(m, {}), ERROR) for m in methods)]
        for label, section in labels.items()
    ]
    return table(["mean vertex mm", *methods], rows)


def _number(scores: dict[str, float], metric: str) -> str:
    return format(scores[metric], COLUMNS[metric][1]) if metric in scores else "-"


def table(headers: list[str], rows: list[list[str]]) -> str:
    grid = Table(headers[0], *(Column(each, justify="right") for each in headers[1:]), box=None)
    for row in rows:
        grid.add_row(*map(Text, row))  # the user's labels are text, and no markup
    Console(file=(text := StringIO()), width=1000, color_system=None, force_jupyter=False).print(
        grid
    )
    return text.getvalue().rstrip()
