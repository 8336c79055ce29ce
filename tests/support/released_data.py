"""The toy dataset behind tests/released, and the edits whose results are recorded there."""

import numpy as np
from support.acted_faces import SCHEMA
from support.toy_faces import grid

import gmapkit

TRAINING = {"steps": 4, "batch_size": 2, "width": 2, "precision": "float32", "device": "cpu"}
EDITS = {
    "told": (
        {"expression": "smile", "age": 60},
        {"expression": "frown", "age": 30, "gender": "male"},
    ),
    "estimated": ({"expression": "neutral", "age": 25, "gender": "female"}, None),
    "blend": ({"expression": {"smile": 0.5, "smirk": 0.3}}, None),
}


def write_dataset(folder, vertices, labels, subjects):
    rows = ["path,subject,age,expression,gender"]
    for index, (face, row, subject) in enumerate(zip(vertices, labels, subjects, strict=True)):
        gmapkit.write_mesh(gmapkit.Mesh(face, grid(13)[1]), folder / f"{index}.ply")
        age, expression, gender = SCHEMA.decode(row).values()
        rows.append(f"{index}.ply,s{subject},{age:.0f},{expression},{gender}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder


def results(model, faces):
    return np.array([model.translate(faces, to, source) for to, source in EDITS.values()])
