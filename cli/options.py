"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


def names_option(flag: str, metavar: str, text: str, absent: tuple[()] | None = ()) -> Any:
    """An option that may be repeated, or list its names with commas."""

    def split(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> Any:
        names = [name.strip() for text in texts for name in text.split(",") if name.strip()]
        return names if texts else absent

    return click.option(flag, multiple=True, metavar=metavar, callback=split, help=text)


def head_options(command: Callable[..., None]) -> Callable[..., None]:
    """How to find the face on a mesh, and what its parts do."""
    for option in (
        names_option("--follow", "NAME", "A part or material that goes with the skin."),
        names_option("--rigid", "NAME", "A part or material that keeps still."),
        click.option("--landmarks", type=Path, help="A CSV file that helps to find the face."),
        click.option("--units", help="The mesh's unit, such as mm or cm.  [default: inferred]"),
    ):
        command = option(command)
    return command


def dataset_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--units", metavar="UNIT", help="Such as mm or cm.  [default: inferred]"),
        names_option("--ignore", "COLUMN", "Leave this column out."),
        names_option("--numeric", "COLUMN", "Treat this column as a number."),
        names_option("--categorical", "COLUMN", "Treat this column as named values."),
    ):
        command = option(command)
    return command
