"""A synthetic head with what an avatar has, and a measure of its lids that uses only rays."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import trimesh
from scipy.sparse import csgraph
from scipy.spatial.distance import cosine
from support.scans import generator, joined, remeshed, true_face

from gmapkit import Mesh, read_mesh, rig
from gmapkit.mesh.face.anatomy import nose_tip
from gmapkit.mesh.face.landmarks import named_vertices, outlines
from gmapkit.mesh.io.gltf import INDEX_BUFFER, Gltf
from gmapkit.mesh.surface import Surface
from gmapkit.mesh.topology import edge_lengths, edge_table

ICT_EYEBALLS = ("M_Sclera", "M_Iris")
SIDES = np.array([[1, 1, 1], [-1, 1, 1]])


def solid(shape, at):
    return Mesh(shape.vertices + at, shape.faces)


def ribbon(line, across):
    points, k = np.r_[line, line + across], np.arange(len(line) - 1)
    far = k + len(line)
    return Mesh(points, np.r_[np.c_[k, k + 1, far], np.c_[k + 1, far + 1, far]])


def glasses(eye):
    """Round lenses, rims, pads, a bridge and temples, each loose. `eye` is the left one, in mm."""
    make, centre = trimesh.creation, eye + np.array([1, 0, 20])
    pieces = [solid(make.box((2 * centre[0] - 42, 2, 2)), centre * (0, 1, 1) + (0, 6, 2))]
    for side in SIDES:
        pieces += [
            solid(make.cylinder(20, 1), centre * side),
            solid(make.torus(21, 1), centre * side),
            solid(make.box((1, 8, 4)), side * (9, eye[1] - 5, eye[2] + 12)),
            solid(make.box((2, 3, 120)), side * (74, eye[1] + 4, centre[2] - 60)),
        ]
    return joined(*pieces)


@cache
def avatar(triangles=5000):
    """`mesh` is in mm from its nose tip, and `parts` are slices of its vertices."""
    face = true_face() - nose_tip(true_face())
    marks = {name: face[vertex] for name, vertex in named_vertices().items()}
    surface = Surface(face, generator().faces)

    def on_skin(x, y, above):
        starts = np.column_stack(np.broadcast_arrays(x, y, 50.0))
        depths = surface.hit_distances(starts, np.tile([0, 0, -1.0], (len(starts), 1)))
        return starts - np.outer(depths - above, (0, 0, 1))

    eye, mouth = (marks["left_eye_top"] + marks["left_eye_bottom"]) / 2, marks["upper_lip"]
    ball, box = trimesh.creation.icosphere(3, 12.5), trimesh.creation.box
    tongue = Mesh(ball.vertices * (1.3, 0.3, 1.7), ball.faces)
    lid, hairline = face[outlines()["left eye"].upper[5:-5]], np.linspace(95, eye[1] + 14, 9)
    pieces = {
        "Skin": remeshed(face, triangles),
        "EyeL": solid(ball, eye - (0, 0, 13.2)),
        "EyeR": solid(ball, (eye - (0, 0, 13.2)) * SIDES[1]),
        "Upper": solid(box((30, 10, 5)).subdivide(), mouth + np.array([0, 5, -15])),
        "Lower": solid(box((28, 10, 5)).subdivide(), mouth + np.array([0, -10, -17])),
        "Tongue": solid(tongue, mouth + np.array([0, -10, -43])),
        "Fringe": ribbon(on_skin(20, hairline, 2), (8, 0, 0)),
        "Flick": ribbon(lid + np.array([0, 0.2, 1]), (0, 2, 7)),
        "Arch": ribbon(on_skin(np.linspace(15, 45, 9), eye[1] + 15, 1), (0, 4, 0)),
        "Tuft": ribbon(on_skin(np.linspace(-9, 9, 5), mouth[1] - 26, 0.5), (0, -25, 8)),
        "Specs": glasses(eye),
        "Shoes": solid(box((90, 60, 250)), (0, -1600, 0)),
    }
    ends = np.cumsum([len(piece.vertices) for piece in pieces.values()])
    parts = {
        n: slice(end - len(p.vertices), end)
        for (n, p), end in zip(pieces.items(), ends, strict=True)
    }
    return SimpleNamespace(
        mesh=joined(*pieces.values()), pieces=pieces, parts=parts, eye=eye, mouth=mouth, marks=marks
    )


def avatar_file(path):
    """`avatar` in metres and skinned, with a key named "wink" that an animation drives."""
    gltf = Gltf({"asset": {"version": "2.0"}, "scene": 0, "meshes": [], "nodes": []})
    for index, (name, piece) in enumerate(avatar().pieces.items()):
        count = len(piece.vertices)
        attributes = {
            "POSITION": gltf.add(piece.vertices / 1000 + (0, 1.6, 0)),
            "JOINTS_0": gltf.add(np.zeros((count, 4), "u1")),
            "WEIGHTS_0": gltf.add(np.tile([1.0, 0, 0, 0], (count, 1))),
        }
        indices = gltf.add(piece.faces.reshape(-1, 1).astype("<u4"), INDEX_BUFFER)
        gltf.json["meshes"].append({"primitives": [{"attributes": attributes, "indices": indices}]})
        gltf.json["nodes"].append({"name": name, "mesh": index, "skin": 0})
    skin, joint = gltf.json["meshes"][0], len(gltf.json["nodes"])
    wink = np.outer(avatar().pieces["Skin"].vertices[:, 1] > 60, (0, 0.002, 0))
    skin["primitives"][0]["targets"] = [{"POSITION": gltf.add(wink)}]
    skin |= {"weights": [0.25], "extras": {"targetNames": ["wink"]}}
    times, steps = (gltf.add(np.array([[0.0], [1.0]]), None) for _ in range(2))
    gltf.json["nodes"].append({"name": "Root"})
    gltf.json |= {
        "skins": [{"joints": [joint]}],
        "scenes": [{"nodes": list(range(joint + 1))}],
        "animations": [
            {
                "name": "own",
                "channels": [{"sampler": 0, "target": {"node": 0, "path": "weights"}}],
                "samplers": [{"input": times, "output": steps}],
            }
        ],
    }
    path.write_bytes(gltf.to_bytes())
    return path


def ict_cosines(data):
    """Between each key of ICT's head and ICT's own, whose eyeballs do not turn."""
    head = read_mesh(data / "meshes/ict_generic_neutral_mesh.obj")
    offsets, truths, file = rig(head).offsets, {}, np.load(data / "real/ict_head_shapes.npz")
    for name, truth in zip(file["names"], file["offsets"].astype(float), strict=True):
        key = (
            name[:-2] if name[:-2] in offsets else name.replace("_L", "Left").replace("_R", "Right")
        )
        truths[key] = truths.get(key, 0) + truth
    eyeballs = [t for n, t in head.named_parts().items() if n.startswith(ICT_EYEBALLS)]
    everything = np.arange(len(head.vertices))
    rest = np.setdiff1d(everything, head.faces[np.concatenate(eyeballs)])
    return {
        title: {
            name: 1 - cosine(offsets[name][ids].ravel(), truths[name][ids].ravel())
            for name in offsets
            if name in truths
        }
        for title, ids in {"without the eyeballs": rest, "all vertices": everything}.items()
    }


def largest_stretch(before, after):
    start, end = edge_table(before.faces)[0].T
    old, new = (
        np.linalg.norm(m.vertices[start] - m.vertices[end], axis=1) for m in (before, after)
    )
    return (new[old > 0] / old[old > 0]).max()


def eye_gaps(rest, moved, skin, centre, eyeballs=None, half_width=18, pixel=0.02):
    """From the lower lid's top to the upper's bottom, seen from the front. Below 0 they overlap.

    There is one for each millimetre across, wherever the eye is open at rest. `skin` and
    `eyeballs` are triangles, and skin that is behind an eyeball does not count.
    """
    faces = skin[(np.abs(rest[skin] - centre) < (half_width + 8, 16, 12)).all(axis=2).any(axis=1)]
    columns = centre[0] + np.arange(-half_width, half_width + 0.5)
    heights = centre[1] + np.arange(-10, 10, pixel)
    starts = np.stack(np.broadcast_arrays(columns[:, None], heights, 60.0), -1).reshape(-1, 3)

    def depths(points, triangles):
        return Surface(points, triangles).hit_distances(starts, 0 * starts - (0, 0, 1))

    def seen(points, triangles):
        behind = np.inf if eyeballs is None else depths(points, eyeballs)
        return (depths(points, triangles) < behind).reshape(len(columns), -1)

    is_open = pixel * np.count_nonzero(~seen(rest, faces), axis=1) > 1
    # Each lid is the skin that is nearer, along the surface, to the brow or to the cheek.
    graph, ids = edge_lengths(rest, faces), np.unique(faces)
    front = ids[np.linalg.norm(rest[ids, ::2] - centre[::2], axis=1) < half_width + 8]
    brow, cheek = (
        csgraph.dijkstra(
            graph, False, front[sign * (rest[front, 1] - centre[1]) > 7], min_only=True
        )
        for sign in (1, -1)
    )
    faces = faces[(np.minimum(brow, cheek)[faces] < 14).all(axis=1)]
    upper, lower = (
        faces[(brow < cheek)[faces].all(axis=1)],
        faces[(brow > cheek)[faces].all(axis=1)],
    )

    def gaps(points):
        bottom = np.where(seen(points, upper), heights, np.inf).min(axis=1)
        return bottom - np.where(seen(points, lower), heights, -np.inf).max(axis=1) - pixel

    return gaps(moved)[is_open & (gaps(rest) > 2.5) & np.isfinite(gaps(rest))]
