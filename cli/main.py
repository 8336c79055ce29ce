"""The command group, and the one place where errors become messages."""

from importlib import import_module
from typing import Any

import click

from gmapkit.errors import InputError

COMMANDS = (
    "demo",
    "build-map",
    "train",
    "translate",
    "rig",
    "view",
    "evaluate",
    "register",
    "import-model",
    "info",
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return import_module(f".{cmd_name.replace('-', '_')}", __package__).command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on these
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gmapkit")
def main() -> None:
    """Change the expression, gender and age of 3D faces."""
