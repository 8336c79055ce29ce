"""`gmapkit import-model`."""

from pathlib import Path

import click


@click.command("import-model")
@click.argument("checkpoint", type=Path)
@click.option(
    "--published",
    required=True,
    type=Path,
    help="A folder with the authors' other files, such as a clone of their repository.",
)
@click.option("--critic", type=Path, help="A checkpoint of the critic that goes with it.")
@click.option("-o", "--out", required=True, type=Path, help="The model file to write.")
@click.option("--force", is_flag=True, help="Replace an existing model file.")
def command(checkpoint: Path, published: Path, critic: Path | None, out: Path, force: bool) -> None:
    """Make a model of the authors' CHECKPOINT, g_model.pth."""
    from gmapkit.models.paper.import_published import import_model

    model = import_model(checkpoint, published, critic=critic, out=out, force=force)
    click.echo(model.describe(), err=True)
    click.echo(out)
