"""`gmapkit build-map`."""

from pathlib import Path
from typing import Any

import click

from .progress import progress_bar, say


@click.command("build-map")
@click.argument("template", type=Path)
@click.option("-o", "--out", required=True, type=Path, help="The map file to write.")
@click.option("--size", default=128, show_default=True, help="The image's side in pixels.")
@click.option(
    "--method",
    type=click.Choice(("optimized", "paper", "harmonic"), case_sensitive=False),
    help="Only the default is free of flips and exactly symmetric.  [default: optimized]",
)
@click.option(
    "--crop",
    metavar="auto|none|FILE",
    help="FILE lists the vertices to keep, counting from 0.  [default: auto]",
)
@click.option("--landmarks", type=Path, help="A CSV file of vertices to pin: vertex,u,v.")
@click.option("--up", metavar="AXIS", help="Such as +y, or x,y,z.  [default: found]")
@click.option("--forward", metavar="AXIS", help="Where the face looks; goes with --up.")
@click.option("--layout", type=Path, help="Import this mesh's UVs, or this flat mesh, instead.")
@click.option("--tile", type=int, help="The UDIM tile to import.  [default: 1001]")
@click.option(
    "--texel-centres",
    "align_corners",
    flag_value=False,
    default=None,
    help="The imported 0 and 1 are the image's outer edges, as in textures.",
)
@click.option("--export-obj", type=Path, help="Also write the layout as an OBJ file with UVs.")
@click.option("--force", is_flag=True, help="Replace existing outputs.")
def command(template: Path, out: Path, **options: Any) -> None:
    """Flatten TEMPLATE, a face or head mesh or a dataset to average, into a symmetric map.

    Prints a report, and writes it to OUT.json, with a picture in OUT.png.
    """
    from gmapkit.jobs.map_files import write_map_files

    with progress_bar() as progress:
        report = write_map_files(template, out, progress=progress, note=say, **options)
    click.echo(report.describe())
