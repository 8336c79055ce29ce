"""What an artist checks: lids, stretching, glasses, the rig, and the viewer's speed.

    python benchmarks/artist.py [JOB...] DATA

DATA holds third-party heads; docs/heads.md names them. Lids are measured with rays from the front,
by code that shares nothing with the correction.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections import deque
from functools import partial
from pathlib import Path

import numpy as np

import gmapkit

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.dressed import ICT_EYEBALLS, eye_gaps, glasses, ict_cosines, largest_stretch
from support.scans import joined

ICT, FACESCAPE = "meshes/ict_generic_neutral_mesh.obj", "meshes/facescape_topology_head.ply"
ICT_SKIN = ("M_Face", "M_BackHead")
BLINK = {"eyeBlinkLeft": 1, "eyeBlinkRight": 1}


def upright(head):
    """From the head's frame to real millimetres, about its nose tip; and its eyes there."""
    fit = gmapkit.register(head, gmapkit.load_model().template)
    scale = fit.report.millimetres_per_unit

    def to_face(points):
        return (points - fit.landmarks["nose_tip"]) @ fit.pose.rotation * scale

    corners = [[f"{side}_eye_{end}" for end in ("inner", "outer")] for side in ("left", "right")]
    return to_face, [to_face(sum(fit.landmarks[name] for name in eye) / 2) for eye in corners]


def lids(data):
    for name in (ICT, FACESCAPE):
        head = gmapkit.read_mesh(data / name)
        parts, (to_face, eyes) = head.named_parts(), upright(head)
        skin = head.faces[np.concatenate([parts[n] for n in ICT_SKIN])] if parts else head.faces
        balls = [rows for part, rows in parts.items() if part.startswith(ICT_EYEBALLS)]
        eyeballs = head.faces[np.concatenate(balls)] if balls else None
        model, shut = gmapkit.load_model(), {"expression": "eye_closed"}
        blinks = {
            "translate": model.translate(head, shut),
            "translate --no-contact": model.translate(head, shut, contact=False),
            "rig": gmapkit.rig(head).posed(BLINK),
        }
        for method, blink in blinks.items():
            rest, moved = to_face(head.vertices), to_face(blink.vertices)
            gaps = np.concatenate([eye_gaps(rest, moved, skin, eye, eyeballs) for eye in eyes])
            print(
                f"{Path(name).stem}, {method}: gap {max(gaps.max(), 0):.2f} mm, "
                f"overlap {max(-gaps.min(), 0):.2f} mm, at worst over {len(gaps)} columns"
            )


def stretch(data):
    for suffix in ("obj", "glb"):
        head = gmapkit.read_mesh(data / f"meshes/closed_eye_scan/head.{suffix}")
        for source in (None, {"expression": "eye_closed"}):
            smile = gmapkit.load_model().translate(head, {"expression": "smile"}, source)
            print(f"head.{suffix}, from {source}: {largest_stretch(head, smile):.2f} times")


def sequence(data):
    head, file = gmapkit.read_mesh(data / ICT), np.load(data / "real/ict_head_shapes.npz")
    jaw = file["offsets"][file["names"].tolist().index("jawOpen")]
    frames = [head.with_vertices(head.vertices + share * jaw) for share in np.linspace(0, 0.6, 5)]
    smiling = partial(gmapkit.load_model().translate, frames, {"expression": "smile"})
    results = {"input": frames, "each alone": smiling(), "same person": smiling(same_person=True)}
    for name, meshes in results.items():
        steps = np.linalg.norm(np.diff([mesh.vertices for mesh in meshes], axis=0), axis=2)
        print(f"{name}: steps of {np.round(10 * steps.max(axis=1), 1)} mm")


def worn(data):
    head, model = gmapkit.read_mesh(data / ICT), gmapkit.load_model()
    to_face, eyes = upright(head)
    head = gmapkit.Mesh(to_face(head.vertices), head.faces)
    dressed, count = joined(head, glasses(eyes[0])), len(head.vertices)
    targets = [{"expression": value} for value in model.schema.attribute("expression").values]
    moves = {
        "expressions": [
            each.vertices - dressed.vertices for each in model.translate(dressed, targets)
        ],
        "keys": list(gmapkit.rig(dressed).offsets.values()),
    }
    for name, offsets in moves.items():
        most = np.linalg.norm(np.array(offsets)[:, count:], axis=2).max()
        print(f"glasses with no name, under {len(offsets)} {name}: {most:.2f} mm")


def shapes(data):
    for title, cosines in ict_cosines(data).items():
        low = {name: round(float(cosine), 2) for name, cosine in cosines.items() if cosine <= 0.5}
        print(
            f"{title}: median cosine {np.median(list(cosines.values())):.3f}, "
            f"{len(cosines) - len(low)} of {len(cosines)} above 0.5; the rest: {low}"
        )


def speed(data):
    with tempfile.TemporaryDirectory() as folder:
        command = ["gmapkit", "rig", data / ICT, "-o", Path(folder, "head.glb"), "--force"]
        started = time.perf_counter()
        for _ in range(3):
            subprocess.run(command, check=True, capture_output=True)
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(
            f"gmapkit rig, start to exit: {(time.perf_counter() - started) / 3:.1f} s, "
            f"{(used.ru_utime + used.ru_stime) / 3:.1f} s of CPU"
        )


def sliders(data):
    settings = {
        "smile": lambda t: {"expression": {"smile": t}},
        "eye_closed": lambda t: {"expression": {"eye_closed": t}},
        "age": lambda t: {"age": 20 + 50 * t},
        "smile and age": lambda t: {"expression": {"smile": t}, "age": 60},
    }
    import viser
    from websockets.sync.client import connect

    with gmapkit.view(data / ICT) as page:
        # Without a listener, the server would not pack and send the frames.
        protocols, address = [f"viser-v{viser.__version__}"], page.url.replace("http", "ws")
        client = connect(
            address, origin=page.url, subprotocols=protocols, max_size=None, proxy=None
        )
        threading.Thread(target=deque, args=(client, 0), daemon=True).start()
        for name, setting in settings.items():
            started, cpu = time.perf_counter(), time.process_time()
            for t in np.linspace(0.01, 1, 60):
                page.show(setting(t))
            print(
                f"{name}: {60 / (time.perf_counter() - started):.0f} frames a second, "
                f"{(time.process_time() - cpu) / 60 * 1000:.1f} ms of CPU each"
            )
        client.close()


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (speed, lids, stretch, sequence, worn, shapes, sliders)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", help=", ".join(jobs))
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "This mesh")
    for job in arguments.jobs or jobs:
        jobs[job](arguments.data)
