"""What an artist checks: lids, stretching, glasses, the rig, and the viewer's speed.

    python benchmarks/artist.py [JOB...] DATA

DATA holds third-party heads; docs/rig.md names them. Lids are measured with rays from the front,
by code that shares nothing with the correction.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import gmapkit
from gmapkit.mesh.topology import edge_table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.dressed import eye_gaps, glasses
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
        model, shut = gmapkit.load_model(), {"expression": "eye_closed"}
        blinks = {
            "translate": model.translate(head, shut),
            "translate --no-contact": model.translate(head, shut, contact=False),
            "rig": gmapkit.rig(head).posed(BLINK),
        }
        for method, blink in blinks.items():
            rest, moved = to_face(head.vertices), to_face(blink.vertices)
            gaps = np.concatenate([eye_gaps(rest, moved, skin, eye) for eye in eyes])
            print(
                f"{Path(name).stem}, {method}: gap {max(gaps.max(), 0):.2f} mm, "
                f"overlap {max(-gaps.min(), 0):.2f} mm, at worst over {len(gaps)} columns"
            )


def stretch(data):
    for suffix in ("obj", "glb"):
        head = gmapkit.read_mesh(data / f"meshes/closed_eye_scan/head.{suffix}")
        start, end = edge_table(head.faces)[0].T
        for source in (None, {"expression": "eye_closed"}):
            smile = gmapkit.load_model().translate(head, {"expression": "smile"}, source)
            old, new = (
                np.linalg.norm(m.vertices[start] - m.vertices[end], axis=1) for m in (head, smile)
            )
            print(f"head.{suffix}, from {source}: {(new[old > 0] / old[old > 0]).max():.2f} times")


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
    head, file = gmapkit.read_mesh(data / ICT), np.load(data / "real/ict_head_shapes.npz")
    offsets, truths = gmapkit.rig(head).offsets, {}
    for name, truth in zip(file["names"], file["offsets"].astype(float), strict=True):
        key = (
            name[:-2] if name[:-2] in offsets else name.replace("_L", "Left").replace("_R", "Right")
        )
        truths[key] = truths.get(key, 0) + truth
    eyeballs = [t for n, t in head.named_parts().items() if n.startswith(("M_Sclera", "M_Iris"))]
    everything = np.arange(len(head.vertices))
    for title, ids in {
        "without the eyeballs": np.setdiff1d(everything, head.faces[np.concatenate(eyeballs)]),
        "all vertices": everything,
    }.items():
        pairs = {n: (offsets[n][ids], truths[n][ids]) for n in offsets if n in truths}
        cosines = {
            n: np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b) for n, (a, b) in pairs.items()
        }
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
    with gmapkit.view(data / ICT) as page:
        for name, setting in settings.items():
            started, cpu = time.perf_counter(), time.process_time()
            for t in np.linspace(0.01, 1, 60):
                page.show(setting(t))
            print(
                f"{name}: {60 / (time.perf_counter() - started):.0f} frames a second, "
                f"{(time.process_time() - cpu) / 60 * 1000:.1f} ms of CPU each"
            )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (speed, lids, stretch, worn, shapes, sliders)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", help=", ".join(jobs))
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "This mesh")
    for job in arguments.jobs or jobs:
        jobs[job](arguments.data)
