"""gmapkit view"""

import webbrowser
from pathlib import Path
from typing import Any

import click

from .options import head_options
from .progress import say


@click.command()
@click.argument("mesh", type=Path)
@click.option("--model", type=Path, help="A model file.  [default: the bundled model]")
@head_options
@click.option("--port", default=8080, show_default=True, help="The first port to try.")
@click.option("--browser/--no-browser", default=True, help="Open the page.  [default: yes]")
def command(mesh: Path, model: Path | None, browser: bool, **options: Any) -> None:
    """Edit a head with sliders, on a page that only this machine can open.

    Prints the page's address, and serves it until Ctrl+C.
    """
    from gmapkit.models.model import load_model
    from gmapkit.viewer.page import view

    with view(mesh, load_model(model), **options) as page:
        click.echo(page.url)
        say("Press Ctrl+C to stop.")
        if browser:
            webbrowser.open(page.url)
        page.wait()
