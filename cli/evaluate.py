"""gmapkit evaluate"""

import json
from pathlib import Path
from typing import Any

import click

from .progress import progress_bar


@click.command()
@click.argument("data", type=Path)
@click.option(
    "--model", "files", type=Path, multiple=True, help="Repeat it to compare.  [default: bundled]"
)
@click.option("--train", type=Path, help="The dataset on which to fit baselines and classifier.")
@click.option("-o", "--out", type=Path, help="A folder for the JSON, heat maps and t-SNE plot.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
@click.option("--details", is_flag=True, help="Print every score, and every label.")
@click.option("--estimate-source", is_flag=True, help="Do not tell the model its input's labels.")
@click.option("--all-subjects", is_flag=True, help="Score training subjects and namesakes too.")
@click.option(
    "--max-meshes",
    type=click.IntRange(min=1),
    default=2000,
    show_default=True,
    help="Score a random choice of subjects with at most this many meshes.",
)
@click.option("--units", help="The meshes' unit, such as mm or cm.  [default: inferred]")
@click.option("--device", help="cpu, cuda or cuda:N.  [default: a GPU where there is one]")
@click.option("--force", is_flag=True, help="Replace existing outputs.")
def command(
    data: Path, files: tuple[Path, ...], as_json: bool, details: bool, device: Any, **options: Any
) -> None:
    """Score models beside the baselines, on subjects that they were not trained on."""
    from gmapkit.evaluation.comparison import compare
    from gmapkit.evaluation.run import evaluate
    from gmapkit.models.model import load_model
    from gmapkit.training.world import choose_device

    device = choose_device(device)
    with progress_bar() as progress:
        if len(set(files)) > 1:
            models = {str(file): load_model(file).to(device) for file in files}
            report: Any = compare(models, data, progress=progress, **options)
        else:
            model = load_model(files[0] if files else None).to(device)
            report = evaluate(model, data, progress=progress, **options)
    text = json.dumps(report.to_json(), indent=1) if as_json else report.describe(details=details)
    click.echo(text)
