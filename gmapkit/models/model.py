"""A trained model: everything that translating a mesh needs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from torch import Tensor, nn

from gmapkit.atomic import PathLike
from gmapkit.mesh.face.learned_shapes import BUNDLED_MODEL
from gmapkit.models.contents import Contents
from gmapkit.models.editing import Labels, edit
from gmapkit.models.model_file import NAME_IN_RUN, contents_from_arrays, read_model, write_model
from gmapkit.models.translation.translator import estimate, translate


class Model(Contents, nn.Module):
    """Like any module it moves in place with `.to(device)`, also as part of another."""

    def __init__(self, *parts: Any, **named: Any) -> None:
        nn.Module.__init__(self)
        Contents.__init__(self, *parts, **named)

    @classmethod
    def from_arrays(cls, tensors: Mapping[str, Tensor], settings: Mapping[str, Any]) -> Self:
        return cls(**vars(contents_from_arrays(tensors, settings)))

    def edit(self, x: Tensor, to: Labels, source: Labels | None = None) -> Tensor:
        """Edit (B, V, 3) faces in the model's own frame, with gradients; see `editing.edit`."""
        return edit(self, x, to, source)

    forward = edit

    def translate(
        self,
        mesh: Any,
        to: Mapping[str, Any] | None = None,
        source: Mapping[str, Any] | None = None,
        strength: float = 1.0,
        **options: Any,
    ) -> Any:
        """Give a Mesh, array or tensor the attributes `to`; see `translator.translate`."""
        return translate(self, mesh, to, source=source, strength=strength, **options)

    def estimate(self, mesh: Any, **options: Any) -> Any:
        """What a face shows, and how surely: {attribute: Estimate}; see `translator.estimate`."""
        return estimate(self, mesh, **options)

    def save(self, path: PathLike) -> None:
        write_model(self, path)

    def describe(self) -> str:
        height, width = self.gmap.size
        numbers = sum(tensor.numel() for tensor in self.editor.state_dict().values())
        return "\n".join(
            [
                f"{self.editor.kind} model with {numbers:,} weights",
                f"template: {len(self.template.vertices):,} vertices, "
                f"{len(self.gmap.vertex_ids):,} of them on a {height}×{width} map",
                *(f"{name}: {value}" for name, value in self.provenance.items()),
                self.schema.describe(),
            ]
        )


def load_model(path: PathLike | None = None) -> Model:
    """Load a model file, or a run folder's, onto the CPU. With no path: the bundled model."""
    path = BUNDLED_MODEL if path is None else Path(path)
    if path.is_dir():
        path = path / NAME_IN_RUN
    model = Model(**vars(read_model(path)))
    model.editor.eval().requires_grad_(False)
    model.path = path.absolute()
    return model
