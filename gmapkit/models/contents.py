"""What a model consists of, and its file holds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gmapkit.data.schema import Schema
from gmapkit.maps.geometric_map import GeometricMap
from gmapkit.mesh.mesh import Mesh
from gmapkit.models.editor import Editor
from gmapkit.models.host import Host


@dataclass(eq=False, repr=False)
class Contents:
    editor: Editor
    template: Mesh
    """The mean training mesh: all V vertices, in the face frame."""
    stable_weights: np.ndarray | None = None
    """(V,) weights of the rigid fit onto the template that aligned the training meshes.

    None where there were none, and a robust fit has to find the stable regions.
    """
    training_digests: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    """Those that a file of format 1 held. They are never saved: a run's folder keeps them."""
    provenance: dict[str, Any] = field(default_factory=dict)
    """How the model was made, as JSON values that `describe` prints."""
    host: Host | None = None
    """The whole head that the template was cut from, if only its numbering is known."""
    path: Path | None = None
    """The file that it was loaded from, or that training wrote. It is not saved."""

    @property
    def gmap(self) -> GeometricMap:
        return self.editor.gmap

    @property
    def schema(self) -> Schema:
        return self.editor.schema

    @property
    def device(self) -> torch.device:
        return self.gmap.uv.device
