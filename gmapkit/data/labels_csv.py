"""Read labels.csv as spreadsheets save it and people type it."""

import os
import posixpath
import re
from collections.abc import Collection
from functools import cache
from itertools import takewhile
from pathlib import Path

from gmapkit.data.listing import Listing, clean_label
from gmapkit.data.schema import name_key
from gmapkit.errors import InputError
from gmapkit.table import read_table

LABELS = "labels.csv"
_WINDOWS_ABSOLUTE = re.compile(r"[A-Za-z]:/|//")
_NUMBERED = r"[\W_]*(id|no|nr|num|number|code|name|#)\.?"
# What the subject's column may be called, the surest first.
_SUBJECT = (
    "subject",
    rf"(subjects?|subj|participant|person|individual|identity|patient|volunteer)({_NUMBERED})?",
    rf"(actor|speaker|performer|sub)({_NUMBERED})?|(face|model|user){_NUMBERED}|[sp]_?id",
    "id",
)


def find_labels_csv(folder: Path) -> Path | None:
    """In any letter case, and best in lower."""
    return max((file for file in folder.iterdir() if file.name.lower() == LABELS), default=None)


def read_labels_csv(file: Path, attributes: Collection[str] = ()) -> Listing:
    """The rows under the header that has a `path` column. Repeated rows count once.

    A column among `attributes` is not taken for the subject, however like it its name is.
    """
    rows = read_table(file, "path", "path,subject,expression,gender,age")
    _, header = next(rows)
    names = [name_key(cell) for cell in header]
    # A column without a name, such as the row numbers that pandas writes, is no attribute.
    places = {name: place for place, name in enumerate(names) if name}
    if len(places) < sum(map(bool, names)):
        twice = next(name for name in places if names.count(name) > 1)
        raise InputError(f"{file} has two columns named {twice!r}. Rename or remove one.")
    candidates = [name for name in places if name == "subject" or name not in attributes]
    found = (name for pattern in _SUBJECT for name in candidates if re.fullmatch(pattern, name))
    subject_column = next(found, "")
    path_place, subject_place = places.pop("path"), places.pop(subject_column, None)
    clean = cache(clean_label)

    spellings = {"": ""}  # "Ann" and "ann" are one subject, named as in its first row
    records: dict[str, tuple[str, ...]] = {}
    for line, cells in rows:
        if any(cells[len(names) :]):
            raise InputError(
                f"{file}, line {line}: {len(cells)} cells under a header of {len(names)}. "
                "Put quotes around values that contain the separator."
            )
        cells += [""] * (len(names) - len(cells))
        if cells[: len(names)] == header or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        if not cells[path_place]:
            raise InputError(f"{file}, line {line}: the path is empty. Fill or remove the row.")
        path = _portable(cells[path_place])
        subject = "" if subject_place is None else cells[subject_place]
        subject = spellings.setdefault(clean(subject), subject)
        record = (subject, *(clean(cells[place]) for place in places.values()))
        if records.setdefault(path, record) != record:
            raise InputError(
                f"{file}, line {line}: {path} is listed again with other labels. Keep one row."
            )
    if not records:
        raise InputError(f"{file} has a header and no rows. Add a row for each mesh.")
    subjects, *columns = map(list, zip(*records.values(), strict=True))
    paths = _locate(file.parent, list(records))
    named = dict(zip(places, columns, strict=True))
    return Listing(file.parent, paths, subjects, named, subject_column=subject_column)


def _portable(path: str) -> str:
    # Windows Explorer's "Copy as path" puts quotes around it.
    return posixpath.normpath(path.strip('"').replace("\\", "/"))


def _locate(root: Path, paths: list[str]) -> list[str]:
    """Find paths that were written on Windows: with a drive, and careless of letter case."""

    @cache
    def entries(folder: str) -> dict[str, str]:
        names = os.listdir(root / folder) if os.path.isdir(root / folder) else []  # noqa: PTH112, PTH208
        return {name.casefold(): name for name in names} | {name: name for name in names}

    def on_disk(path: str) -> str | None:
        found = ""
        for part in path.split("/"):
            name = entries(found).get(part) or entries(found).get(part.casefold())
            if name is None:
                return None
            found = posixpath.join(found, name)
        return found

    foreign = [p for p in paths if _WINDOWS_ABSOLUTE.match(p) and not os.path.exists(p)]  # noqa: PTH110
    moved = {}
    if foreign:
        # One shared prefix is dropped from all, so that no row finds another row's file.
        split = [path.split("/") for path in foreign]
        levels = zip(*(parts[:-1] for parts in split), strict=False)
        shared = len(list(takewhile(lambda names: len({n.casefold() for n in names}) == 1, levels)))
        some = split[:: 1 + len(split) // 100]
        depth = max(
            range(shared + 1),
            key=lambda depth: sum(bool(on_disk("/".join(parts[depth:]))) for parts in some),
        )
        moved = {path: "/".join(parts[depth:]) for path, parts in zip(foreign, split, strict=True)}
    return [on_disk(moved.get(path, path)) or path for path in paths]
