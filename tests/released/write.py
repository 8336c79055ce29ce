"""Writes a folder of tiny stored files: format-1 at commit 22c3352, and format-2 at 33dae0d.

For a later format, install its release, and run `PYTHONPATH=tests python write.py FOLDER`.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from support.acted_faces import People, population
from support.released_data import TRAINING, results, write_dataset
from support.toy_faces import toy_map

import gmapkit
from gmapkit.training.checkpoint import Checkpoint

if __name__ == "__main__":
    out, work = Path(sys.argv[1]), Path(tempfile.mkdtemp())
    vertices, labels, subjects = population(10, 3)
    strangers = People.draw(1, seed=99)
    faces = np.array([strangers.face(0, name)[0] for name in ("frown", "neutral", "smile")])
    data = write_dataset(work / "data", vertices, labels, subjects)
    gmap = toy_map()
    gmap.save(out / "toy.gmap")
    image = gmap.rasterize(torch.tensor(faces).float())
    recorded = {"image": image, "sampled": gmap.sample(image)}
    for recipe in ("residual", "paper"):
        run = work / recipe
        model = gmapkit.train(data, run, recipe=recipe, gmap=gmap, checkpoint_seconds=0, **TRAINING)
        unfinished = min(run.glob("checkpoints/*"))
        shutil.copy(run / "model.safetensors", out / f"{recipe}-model.safetensors")
        shutil.copy(unfinished, out / f"{recipe}-checkpoint.safetensors")
        recorded[f"{recipe}-model"] = results(model, faces).astype(np.float32)
        recorded[f"{recipe}-checkpoint"] = results(
            Checkpoint.load(unfinished).model(), faces
        ).astype(np.float32)
    # In the runs above, the network moves the faces too little for its loss to show.
    bold = TRAINING | {"learning_rate": 1.0, "validation_share": 0}
    model = gmapkit.train(data, work / "bold", gmap=gmap, **bold)
    model.save(out / "network-model.safetensors")
    recorded["network-model"] = results(model, faces).astype(np.float32)
    inputs = {"vertices": vertices, "labels": labels, "subjects": subjects, "faces": faces}
    np.savez_compressed(out / "recorded.npz", **inputs, **recorded)
