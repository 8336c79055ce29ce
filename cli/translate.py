"""gmapkit translate"""

from pathlib import Path
from typing import Any

import click

from .options import head_options, names_option
from .outcomes import print_outcomes
from .process import import_torch_for_good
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
@click.option("--to", metavar="NAME=VALUE", multiple=True, help="What to change.")
@click.option("--like", metavar="MESH", type=Path, help="Give the expression that this mesh shows.")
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
    multiple=True,
    callback=lambda ctx, param, masks: masks or None,
    help="Edit only these of upper, lower, left, right, brows, eyes, nose and mouth, "
    "or the vertices that a file lists, weights or paints. Repeat it for what masks share.",
)
@click.option(
    "--same-person", is_flag=True, help="The inputs are frames: give all the first's edit."
)
@head_options
@click.option(
    "--contact/--no-contact",
    default=None,
    help="Make lids and lips meet.  [default: unless the mesh has the model's topology]",
)
@click.option("--format", "file_format", help="obj, ply, glb, ...  [default: the input's]")
@click.option(
    "--morph-targets", is_flag=True, help="Write a GLB with the results as morph targets."
)
@names_option("--name", "NAME", "A name for each morph target, in their order.")
@click.option("--preview", type=Path, help="A PNG picture of the first inputs and their results.")
@click.option("--device", default="cpu", show_default=True, help="cpu, cuda or cuda:N.")
@click.option("--force", is_flag=True, help="Replace existing outputs.")
def command(model: Path | None, device: str, name: list[str], **options: Any) -> None:
    """Change the attributes of meshes, or of every mesh in a folder.

    A result differs from its input only in positions and normals.
    """
    import_torch_for_good()
    from gmapkit.models.model import load_model
    from gmapkit.models.translation.files import translate_files
    from gmapkit.training.world import choose_device

    chosen = choose_device(device)
    with progress_bar() as progress:
        loaded = load_model(model).to(chosen)
        outcomes = translate_files(loaded, names=name, progress=progress, **options)
    print_outcomes(outcomes, "inputs were not translated")
