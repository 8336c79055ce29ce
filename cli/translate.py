"""gmapkit translate"""

from pathlib import Path
from typing import Any

import click

from .outcomes import print_outcomes
from .progress import progress_bar

EXAMPLES = """\b
  --to expression=smile --to age=60
  --to expression=smile:0.5                   half-way to a smile
  --to expression=smile:0.6+brow_raiser:0.4   a blend
  --to expression=smile,anger                 a sweep: OUT/smile/, OUT/anger/
  --to expression=all                         every value
  --to age=20..70                             six steps; 20..70:5 steps by 5
"""


@click.command(epilog=EXAMPLES)
@click.argument("inputs", metavar="INPUT...", type=Path, nargs=-1, required=True)
@click.option("-o", "--out", metavar="OUT", required=True, help="A file, or a folder for several.")
@click.option("--to", metavar="NAME=VALUE", multiple=True, required=True, help="What to change.")
@click.option(
    "--from",
    "source",
    metavar="NAME=VALUE",
    multiple=True,
    help="What the inputs are.  [default: estimated]",
)
@click.option("--model", type=Path, help="A model file.  [default: the bundled model]")
@click.option("--strength", default=1.0, show_default=True, help="Scales the movement.")
@click.option(
    "--mask",
    metavar="REGIONS|FILE",
    help="Edit only these of upper, lower, left, right, brows, eyes, nose and mouth, "
    "or the vertices that a file lists, weights or paints.",
)
@click.option("--units", help="The meshes' unit, such as mm or cm.  [default: inferred]")
@click.option("--landmarks", type=Path, help="A CSV file that helps to register another topology.")
@click.option("--format", "file_format", help="obj, ply, glb, ...  [default: the input's]")
@click.option(
    "--morph-targets", is_flag=True, help="Write a GLB with the results as morph targets."
)
@click.option("--preview", type=Path, help="A PNG picture of the first inputs and their results.")
@click.option("--device", default="cpu", show_default=True, help="cpu, cuda or cuda:N.")
@click.option("--force", is_flag=True, help="Replace existing outputs.")
def command(model: Path | None, device: str, **options: Any) -> None:
    """Change the attributes of meshes, or of every mesh in a folder.

    A result differs from its input only in positions and normals.
    """
    from gmapkit.models.model import load_model
    from gmapkit.models.translation.files import translate_files
    from gmapkit.training.world import join_world

    with join_world(device) as world, progress_bar() as progress:
        outcomes = translate_files(load_model(model).to(world.device), progress=progress, **options)
    print_outcomes(outcomes, "inputs were not translated")
