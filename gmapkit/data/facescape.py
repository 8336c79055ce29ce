"""List a FaceScape download as it is unpacked: <any folders>/<id>/models_reg/<k>_<name>.obj."""

import os
import re
from pathlib import Path

from gmapkit.data import synthetic
from gmapkit.data.listing import Listing, Problem, clean_label
from gmapkit.errors import InputError
from gmapkit.table import read_text

EXPRESSIONS = tuple(synthetic.EXPRESSIONS)  # the sample data has FaceScape's, in its order
_GENDERS = {"m": "male", "f": "female"}
_MESH_NAME = re.compile(r"([0-9]{1,2})_\w+\.obj", re.IGNORECASE)
_INFO_NAME = re.compile(r"info_list\w*\.txt", re.IGNORECASE)
_INFORMATION = "[Ii]nformation"
_MAX_DEPTH = 6


def list_facescape(root: Path) -> Listing | None:
    """The registered meshes under `root` with their labels, or None if it has none.

    Gender and age come from the newest info list in the tree, or just above or beside it. Its
    validity bits are not read: the meshes themselves are checked.
    """
    meshes, info_lists = _search(root)
    if not meshes:
        return None
    info_lists += _info_lists_above(root.resolve())
    people = _read_info(max(info_lists, key=_version)) if info_lists else {}
    keys = sorted(meshes)
    folders = {subject: Path(path).parent.as_posix() for (subject, _), path in meshes.items()}
    downloaded = sorted({k for _, k in keys})
    return Listing(
        root,
        paths=[meshes[key] for key in keys],
        subjects=[str(subject) for subject, _ in keys],
        columns={
            "expression": [EXPRESSIONS[k - 1] for _, k in keys],
            "gender": [people.get(subject, ("", ""))[0] for subject, _ in keys],
            "age": [people.get(subject, ("", ""))[1] for subject, _ in keys],
        },
        absent=[
            Problem(f"{folder}/{k}_{EXPRESSIONS[k - 1]}.obj", "missing", "not in the download")
            for subject, folder in sorted(folders.items())
            for k in downloaded
            if (subject, k) not in meshes
        ],
    )


def _search(root: Path) -> tuple[dict[tuple[int, int], str], list[Path]]:
    """Mesh paths by subject and expression number, and the info lists."""
    meshes: dict[tuple[int, int], str] = {}
    info_lists = []
    # Links are followed, since so large a download is often spread over several disks.
    for name, children, files in os.walk(root, followlinks=True):
        folder = Path(name)
        relative = folder.relative_to(root)
        children[:] = sorted(children) if len(relative.parts) < _MAX_DEPTH else []
        info_lists += [folder / file for file in files if _INFO_NAME.fullmatch(file)]
        subject = folder.absolute().parent.name
        if folder.name == "models_reg" and subject.isdecimal():
            for match in filter(None, map(_MESH_NAME.fullmatch, sorted(files))):
                if 1 <= int(match[1]) <= len(EXPRESSIONS):
                    key = (int(subject), int(match[1]))
                    meshes.setdefault(key, (relative / match[0]).as_posix())
    return meshes, info_lists


def _info_lists_above(root: Path) -> list[Path]:
    """The download has Information/ beside TU-Model/, of which `root` may be one part."""
    near = [file for folder in root.parents[:2] for file in folder.glob(_INFORMATION + "/*")]
    return [file for file in (*root.parent.glob("*"), *near) if _INFO_NAME.fullmatch(file.name)]


def _version(info_list: Path) -> list[int]:
    return [int(number) for number in re.findall(r"v(\d+)", info_list.stem, re.IGNORECASE)]


def _read_info(file: Path) -> dict[int, tuple[str, str]]:
    """Each subject's gender and age."""
    people = {}
    for line in read_text(file).splitlines():
        subject, gender, age, *_ = [*map(clean_label, line.split()), "", "", ""]
        if subject.isdecimal() and len(subject) < 10:
            people[int(subject)] = (_GENDERS.get(gender, gender), age)
    if not people:
        raise InputError(f"{file} has no lines of index, gender and age. Download it again.")
    return people
