"""What a run shows of itself: TensorBoard curves and pictures of held-out faces."""

import time
from collections.abc import Mapping
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np
import torch
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from gmapkit.data.schema import Categorical, Schema
from gmapkit.models.editor import Editor
from gmapkit.pictures.sheet import contact_sheet, render_alike, save_picture
from gmapkit.training.examples import Examples
from gmapkit.training.folder import RunFolder

EDITS_SHOWN = 7
PICTURE_SIZE = 192


class Monitor:
    """Writes at once. `SummaryWriter` does so in a thread, which a full disk would crash."""

    def __init__(self, folder: RunFolder, examples: Examples, first_step: int) -> None:
        self._folder, self._examples = folder, examples
        folder.curves.mkdir(exist_ok=True)
        self._events = folder.curves / f"events.out.tfevents.{time.time():.6f}.gmapkit"
        self._write(0, file_version="brain.Event:2")
        # Hides what a killed run logged after its last checkpoint.
        self._write(first_step, session_log=SessionLog(status=SessionLog.START))

    def log(self, figures: Mapping[str, float], step: int, group: str = "") -> None:
        values = [Summary.Value(tag=group + name, simple_value=x) for name, x in figures.items()]
        self._write(step, summary=Summary(value=values))

    def draw(self, editor: Editor, step: int) -> None:
        """One row for each of two held-out faces: the input, then some edits of it."""
        examples, schema = self._examples, self._examples.schema
        rows = examples.validation if len(examples.validation) else examples.training
        changes = _sample_changes(schema)
        pictures = []
        for row, face in examples.chunks(np.unique(rows[[0, -1]]), 1):
            source, _ = editor.complete(face, examples.labels[row], examples.labels[row])
            targets = np.concatenate(
                [schema.encode(each, source.cpu().numpy()) for each in changes]
            )
            count = len(targets)
            edited = editor.edit(
                face.repeat(count, 1, 1), source.repeat(count, 1), examples.upload(targets)
            )
            meshes = torch.cat([face, edited.nan_to_num(0, 0, 0)]).cpu().numpy()
            pictures += render_alike(meshes, editor.gmap.faces.cpu().numpy(), PICTURE_SIZE)
        captions = [f"{name}={value}" for each in changes for name, value in each.items()]
        sheet = contact_sheet(pictures, ["input", *captions], columns=len(changes) + 1)
        save_picture(sheet, self._folder.picture(step))
        png = self._folder.picture(step).read_bytes()
        image = Summary.Image(height=len(sheet), width=sheet.shape[1], encoded_image_string=png)
        self._write(step, summary=Summary(value=[Summary.Value(tag="held-out faces", image=image)]))

    def _write(self, step: int, **contents: Any) -> None:
        event = Event(wall_time=time.time(), step=step, **contents)
        with self._events.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())


def _sample_changes(schema: Schema) -> list[dict[str, Any]]:
    """A few values, taken from each attribute in turn."""
    choices = []
    for attribute in schema.attributes:
        if isinstance(attribute, Categorical):
            values = attribute.values[:: max(attribute.width // EDITS_SHOWN, 1)]
        else:
            values = (f"{attribute.low:g}", f"{attribute.high:g}")
        choices.append([{attribute.name: value} for value in values])
    return list(islice(filter(None, chain(*zip_longest(*choices))), EDITS_SHOWN))
