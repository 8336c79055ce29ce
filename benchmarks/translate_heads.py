"""Time `gmapkit translate` on heads that it must register, less the time of `import torch`.

python benchmarks/translate_heads.py MESH... [--against CHECKOUT] [--runs 5]

Each run is a new process, timed to its exit. CHECKOUT is another source tree, with its extension
built in place; the two take turns. The fastest run counts, since other work only adds time.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

# Each process notes when it had imported torch, which varies more than all the rest.
BARE = "import time, torch; print(time.time(), time.process_time(), flush=True)"
COMMAND = f"{BARE}; from gmapkit_cli.main import main; main()"


def after_torch(folder: Path, code: str, *arguments: object) -> np.ndarray:
    """Wall and CPU seconds, with the packages in `folder`."""
    # An installed package is compiled to bytecode once, and so are these.
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    ended = time.time(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    if done.returncode:
        sys.exit(done.stderr)
    return ended - np.array(done.stdout.split()[:2], float)


def linked(checkout: Path, folder: Path) -> Path:
    folder.mkdir()
    for package, source in (("gmapkit", "gmapkit"), ("gmapkit_cli", "cli")):
        if not (checkout / source).is_dir():
            sys.exit(f"{checkout} is not a checkout of gmapkit.")
        (folder / package).symlink_to(checkout.resolve() / source)
    return folder


def translate(folder: Path, mesh: Path) -> np.ndarray:
    options = "--to", "expression=smile", "--force", "-o", f"out{mesh.suffix}"
    return after_torch(folder, COMMAND, "translate", mesh.resolve(), *options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("meshes", type=Path, nargs="+")
    parser.add_argument("--against", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    checkouts = [Path(__file__).resolve().parents[1], *filter(None, [arguments.against])]

    with tempfile.TemporaryDirectory() as root:
        folders = [linked(each, Path(root, str(k))) for k, each in enumerate(checkouts)]
        for folder in folders:
            translate(folder, arguments.meshes[0])
        leaving = np.min([after_torch(folders[0], BARE) for _ in range(arguments.runs)], axis=0)
        for mesh in arguments.meshes:
            runs = [[translate(folder, mesh) for folder in folders] for _ in range(arguments.runs)]
            own, *others = np.min(runs, axis=0) - leaving
            line = f"{mesh.name}: {own[0]:.2f} s ({own[1]:.2f} s CPU)"
            for other in others:
                wall, cpu = own / other
                line += f", against {other[0]:.2f} s ({other[1]:.2f}): {wall:.2f} ({cpu:.2f}) of it"
            print(line, flush=True)


if __name__ == "__main__":
    main()
