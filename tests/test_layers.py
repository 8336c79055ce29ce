"""Each layer imports only those before it, and no import leads back to where it started.

Imports inside functions and under `TYPE_CHECKING` count like any other.
"""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    *("ops", "mesh", "mesh.face", "mesh.io", "mesh.registration", "maps", "pictures", "data"),
    *("models", "rigging", "viewer", "training", "evaluation", "jobs"),
]
MODULES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in (ROOT / "gmapkit").rglob("*.py")
}


def imports(source):
    """The package's modules that `source` imports, without their leading "gmapkit."."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would escape these checks"
            full = (f"{node.module}.{alias.name}" for alias in node.names)
            names |= {name if name in MODULES else node.module for name in full}
    return {name.removeprefix("gmapkit.") for name in names & MODULES.keys() - {"gmapkit"}}


GRAPH = {
    name.removeprefix("gmapkit."): imports(file.read_text())
    for name, file in MODULES.items()
    if name != "gmapkit"
}


def layer(module):
    """Its place in `LAYERS`, or -1 for the shared modules at the top of the package."""
    return max(
        (k for k, name in enumerate(LAYERS) if f"{module}.".startswith(f"{name}.")), default=-1
    )


def test_local_imports_are_seen():
    source = """
if TYPE_CHECKING:
    from gmapkit.maps.build import build_map
def later():
    import gmapkit.archive
    from gmapkit.mesh import topology
"""
    assert imports(source) == {"maps.build", "archive", "mesh.topology"}


def test_every_package_is_a_layer():
    packages = {file.parent.name for file in ROOT.glob("gmapkit/*/__init__.py")}
    assert packages == {name.partition(".")[0] for name in LAYERS}


def test_no_module_imports_a_later_layer():
    assert not [(a, b) for a, needs in GRAPH.items() for b in needs if layer(b) > layer(a)]


def test_there_are_no_import_circles():
    try:
        TopologicalSorter(GRAPH).prepare()
    except CycleError as error:
        pytest.fail(" <- ".join(error.args[1]))
