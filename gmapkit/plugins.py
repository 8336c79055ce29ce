"""Importing a user's own code, which only a command or a call may name: never a stored file."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from gmapkit.errors import InputError


def import_own(place: str) -> ModuleType:
    """A .py file, as if it were run from its folder, or an installed module."""
    file = Path(place).resolve() if place.lower().endswith(".py") else None
    name = file.stem if file else place
    if file and not file.is_file():
        raise InputError(f"There is no file {place}.")
    if not all(part.isidentifier() for part in name.split(".")) and not file:
        raise InputError(f"{place!r} is neither a .py file nor the name of a module.")
    if file and str(file.parent) not in sys.path:
        sys.path.insert(0, str(file.parent))
    try:
        module = import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(f"Cannot import {place}: {error}.") from error
    if file and Path(getattr(module, "__file__", None) or "").resolve() != file:
        raise InputError(f"Another module is already named {name}. Rename {place}.")
    return module
