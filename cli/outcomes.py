"""How a command prints what became of its batch of files."""

from typing import TYPE_CHECKING

import click

from .progress import say

if TYPE_CHECKING:
    from gmapkit.mesh.io.batch import Outcome


def print_outcomes(outcomes: "list[Outcome]", failure: str) -> None:
    """Print each one's notes, and its report or else its files. Then fail, if any did.

    `failure` ends the sentence "2 of 5 ...".
    """
    for outcome in outcomes:
        for note in outcome.notes:
            say(f"{outcome.input}: {note}")
        for line in [outcome.report] if outcome.report else map(str, outcome.written):
            click.echo(line)
    errors = [outcome.error for outcome in outcomes if outcome.error]
    if errors and len(outcomes) > 1:
        errors.insert(0, f"{len(errors):,} of {len(outcomes):,} {failure}.")
    if errors:
        raise click.ClickException("\n".join(errors))
