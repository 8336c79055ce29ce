"""gmapkit rig"""

from pathlib import Path
from typing import Any

import click

from .options import head_options
from .outcomes import print_outcomes


@click.command()
@click.argument("head", type=Path)
@click.option("-o", "--out", metavar="OUT.glb", type=Path, required=True, help="The file to write.")
@click.option("--like", metavar="DONOR.glb", type=Path, help="Transfer this head's keys instead.")
@click.option(
    "--animate",
    metavar="CURVES.csv",
    type=Path,
    help="Add an animation: Live Link Face's export, or a table of time and shape names.",
)
@click.option("--fps", type=float, help="The curves' frame rate.  [default: from the timecodes]")
@head_options
@click.option("--force", is_flag=True, help="Replace an existing output.")
def command(**options: Any) -> None:
    """Add ARKit's 52 shape keys to a head at rest, of any topology.

    The head's own keys, skins, textures and animations stay.
    """
    from gmapkit.jobs.rig_file import rig_file

    print_outcomes([rig_file(**options)], "heads were not rigged")
