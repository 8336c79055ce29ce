"""`gmapkit train`."""

import time
from pathlib import Path
from typing import Any

import click

from gmapkit.training.settings import ABLATIONS, DEFAULT_RECIPE, LINEAR_PARTS, PRECISIONS, RECIPES

from .options import dataset_options, names_option
from .process import keep_freed_memory
from .progress import progress_bar, say


def _choice(values: tuple[str, ...]) -> click.Choice:
    return click.Choice(values, case_sensitive=False)


@click.command("train")
@click.argument("data", type=click.Path(path_type=Path))
@click.option(
    "-o", "--out", required=True, type=click.Path(path_type=Path), help="The run's folder."
)
@click.option("--map", "gmap", metavar="FILE", help="[default: built from the dataset's mean]")
@click.option("--map-size", type=int, help="The side of that built map.  [default: 128]")
@click.option(
    "--recipe",
    default=DEFAULT_RECIPE,
    show_default=True,
    metavar="|".join([*RECIPES, "FILE.py:CLASS"]),
)
@click.option("--unpaired", is_flag=True, help="Ignore subjects when fitting.")
@click.option("--minutes", type=float, help="For the whole command.  [default: while it gains]")
@click.option("--steps", type=int, help="The number of steps, in place of --minutes.")
@click.option("--batch-size", type=int, help="Faces per step, over all processes.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--width", type=int, help="Channels of the networks' first layers.")
@click.option("--learning-rate", type=float)
@click.option("--precision", type=_choice(PRECISIONS), default="auto", show_default=True)
@click.option(
    "--without",
    type=_choice(LINEAR_PARTS + ABLATIONS),
    multiple=True,
    help="Leave out a part of the recipe. Without linear, the GAN is trained alone.",
)
@click.option("--small-start", is_flag=True, help="Helps a short run of the paper recipe.")
@click.option(
    "--validation-share", default=0.1, show_default=True, help="The share of subjects held out."
)
@dataset_options
@names_option("--asymmetric", "VALUE", "An asymmetric value, or ''.  [default: measured]", None)
@click.option("--device", metavar="DEVICE", help="cpu, cuda or cuda:N.  [default: a GPU if any]")
@click.option(
    "--compile/--no-compile", default=None, help="Compile for the GPU.  [default: in long runs]"
)
@click.option(
    "--checkpoint-seconds",
    type=click.FloatRange(0),
    help="Time between checkpoints.  [default: 120]",
)
@click.option("--force", is_flag=True, help="Delete the run in the folder and start over.")
def command(data: Path, out: Path, **options: Any) -> None:
    """Train a model on DATA, and write OUT/model.safetensors.

    DATA is a folder of registered meshes with a labels.csv, or a FaceScape download. Repeat the
    command to resume a run that was stopped.
    """
    started = time.monotonic()
    from gmapkit.models.model_file import NAME_IN_RUN
    from gmapkit.training.run import train
    from gmapkit.training.world import is_leading_process

    keep_freed_memory()
    with progress_bar() as progress:
        train(data, out, progress=progress, report=say, started=started, **options)
    if is_leading_process():
        click.echo(out / NAME_IN_RUN)
