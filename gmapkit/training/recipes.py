"""From what a user calls a recipe to its class."""

from inspect import isabstract
from pkgutil import resolve_name
from typing import Any

from gmapkit.errors import InputError
from gmapkit.plugins import import_own
from gmapkit.training.recipe import Recipe
from gmapkit.training.settings import RECIPES


def find_recipe(recipe: Any) -> tuple[str, type[Recipe]]:
    """Its name, by which a run is recognised when it resumes, and its class."""
    found = recipe
    if isinstance(recipe, str):
        if recipe.lower() in RECIPES:
            return recipe.lower(), resolve_name(RECIPES[recipe.lower()])
        place, colon, name = recipe.rpartition(":")
        found = getattr(import_own(place), name, None) if colon else None
    if not (isinstance(found, type) and issubclass(found, Recipe)):
        raise InputError(
            f"{recipe!r} is not a recipe. Choose from: {', '.join(RECIPES)}, or give a subclass "
            "of gmapkit.Recipe, as FILE.py:CLASS on the command line."
        )
    if isabstract(found):
        raise InputError(f"{found.__name__} lacks {', '.join(sorted(found.__abstractmethods__))}.")
    return found.__name__, found
