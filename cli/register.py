"""`gmapkit register`."""

from pathlib import Path
from typing import Any

import click

from .outcomes import print_outcomes
from .progress import progress_bar


@click.command()
@click.argument("scans", metavar="SCAN...", type=Path, nargs=-1, required=True)
@click.option("-o", "--out", metavar="OUT", required=True, help="A file, or a folder for several.")
@click.option("--model", type=Path, help="Fit this model's template.  [default: the bundled one]")
@click.option("--template", type=Path, help="Fit this mesh.")
@click.option("--landmarks", type=Path, help="A CSV file of template vertices: vertex,x,y,z.")
@click.option("--units", help="The scans' unit, such as mm or cm.  [default: inferred]")
@click.option("--format", "file_format", help="obj, ply, glb, ... in a folder.  [default: ply]")
@click.option("--accept-poor", is_flag=True, help="Write a fit that fails the checks.")
@click.option(
    "--shared-identity/--no-shared-identity",
    default=True,
    help="Fit the scans of each subject in labels.csv with one identity.  [default: on]",
)
@click.option("--force", is_flag=True, help="Replace existing outputs.")
def command(**options: Any) -> None:
    """Fit a template to scans, point clouds or heads of another topology, in any pose and units.

    Prints a report, and writes it to OUT.json, with a picture in OUT.png. A folder with a
    labels.csv becomes a dataset for `train`. Run it again to resume.
    """
    from gmapkit.jobs.registration_files import register_files

    with progress_bar() as progress:
        outcomes = register_files(progress=progress, **options)
    print_outcomes(outcomes, "scans were not registered")
