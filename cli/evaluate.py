"""gmapkit evaluate"""

import json
from pathlib import Path
from typing import Any

import click

from .progress import progress_bar


@click.command()
@click.argument("data", type=Path)
@click.option("--model", type=Path, help="A model file.  [default: the bundled model]")
@click.option("--train", type=Path, help="The dataset on which to fit baselines and classifier.")
@click.option("-o", "--out", type=Path, help="A folder for the JSON, heat maps and t-SNE plot.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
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
    data: Path, model: Path | None, as_json: bool, device: str | None, **options: Any
) -> None:
    """Score a model beside the baselines, on subjects that it was not trained on."""
    from gmapkit.evaluation.run import evaluate
    from gmapkit.models.model import load_model
    from gmapkit.training.world import join_world

    with join_world(device) as world, progress_bar() as progress:
        report = evaluate(load_model(model).to(world.device), data, progress=progress, **options)
    click.echo(json.dumps(report.to_json(), indent=1) if as_json else report.describe())
