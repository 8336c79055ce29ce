"""A synthetic face whose map covers only its middle, with eyeballs, teeth and a loose lash."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import trimesh
from support.offset_model import offset_model

from gmapkit import Mesh
from gmapkit.data.schema import Categorical, Numeric, Schema
from gmapkit.data.synthetic import FaceGenerator
from gmapkit.mesh.face.anatomy import nose_tip

EXPRESSIONS = ("neutral", "smile", "mouth_stretch", "eye_closed")
SCHEMA = Schema([Categorical("expression", EXPRESSIONS), Numeric("age", 20, 70)])


@cache
def toy_head():
    """`face` and `head` are meshes, `parts` are slices of the head, `offsets` are the face's."""
    generator = FaceGenerator()
    person = generator.identity(np.random.default_rng(0))
    shapes = np.stack([generator.face(person, name) for name in EXPRESSIONS])
    skin = shapes[0] - nose_tip(shapes[0])
    ageing = skin * (0.02, 0, 0) + (0, -1, 0)
    offsets = np.concatenate([shapes - shapes[0], ageing[None]])

    lid = skin[np.linalg.norm(offsets[3], axis=1).argmax()]
    pieces = {
        "eye": trimesh.creation.icosphere(1, 12).apply_translation(lid + np.array([0, -4, -14])),
        "lash": trimesh.creation.box((4, 0.2, 1)).apply_translation(lid + np.array([0, 0, 0.6])),
        "upper_teeth": trimesh.creation.box((30, 12, 5)).apply_translation((0, -22, -32)),
        "lower_teeth": trimesh.creation.box((30, 12, 5)).apply_translation((0, -48, -34)),
        "badge": trimesh.creation.box((9, 9, 9)).apply_translation((0, -250, -60)),
    }
    vertices, faces, parts = [skin], [generator.faces], {}
    for name, piece in pieces.items():
        start = sum(map(len, vertices))
        parts[name] = slice(start, start + len(piece.vertices))
        vertices.append(piece.vertices)
        faces.append(piece.faces + start)
    head = Mesh(np.concatenate(vertices), np.concatenate(faces))
    on_map = (np.abs(skin[:, 0]) < 52) & (skin[:, 1] < 60)
    face = Mesh(skin, generator.faces)
    return SimpleNamespace(face=face, head=head, parts=parts, offsets=offsets, on_map=on_map)


def face_model():
    """A model whose map covers all of its template, the face."""
    return offset_model(toy_head().face, SCHEMA, toy_head().offsets)


def head_model():
    """A model whose template is the head, and whose map covers the middle of the face."""
    toy = toy_head()
    rest = len(toy.head.vertices) - len(toy.face.vertices)
    offsets = np.pad(toy.offsets, ((0, 0), (0, rest), (0, 0)))
    return offset_model(toy.head, SCHEMA, offsets, np.pad(toy.on_map, (0, rest)))
