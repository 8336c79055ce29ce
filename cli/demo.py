"""gmapkit demo"""

from pathlib import Path
from typing import Any

import click

from .process import keep_freed_memory
from .progress import progress_bar, say


@click.command(context_settings={"show_default": True})
@click.option("-o", "--out", type=Path, default="gmapkit-demo", help="The folder to write to.")
@click.option(
    "--subjects", type=click.IntRange(20, 20_000), default=200, help="People to train on."
)
@click.option("--minutes", type=click.FloatRange(0, 1440), default=1.0, help="Time for training.")
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, help="For data and training.")
@click.option("--device", help="cpu, cuda or cuda:N.  [default: a GPU where there is one]")
@click.option("--force", is_flag=True, help="Replace an earlier demo in the folder.")
def command(out: Path, **options: Any) -> None:
    """Make synthetic faces, train a model on them, and draw and score its edits."""
    from gmapkit.jobs.demo import OUTPUTS, run_demo

    keep_freed_memory()
    with progress_bar() as progress:
        scores = run_demo(out, progress=progress, report=say, **options)
    click.echo(f"{scores.describe()}\n")
    for name, meaning in OUTPUTS.items():
        click.echo(f"{out / name}: {meaning}")
