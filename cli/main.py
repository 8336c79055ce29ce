"""The command group, and the one place where errors become messages."""

from collections import Counter
from importlib import import_module
from typing import Any

import click

from gmapkit.errors import InputError
from gmapkit.plugins import import_own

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

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        """Click keeps the last of an option's values, and says nothing of the others."""
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            own = click.Context(command, ctx, name, resilient_parsing=True)
            for option, count in Counter(command.make_parser(own).parse_args(rest[:])[2]).items():
                if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                    raise click.UsageError(f"{option.opts[-1]} takes one value, not {count}.", own)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on these
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gmapkit")
@click.option(
    "--import",
    "modules",
    multiple=True,
    metavar="FILE.py",
    help="Your own code, or a module's name, for a model whose network it defines.",
)
def main(modules: tuple[str, ...]) -> None:
    """Change the expression, gender and age of 3D faces."""
    for module in modules:
        import_own(module)
