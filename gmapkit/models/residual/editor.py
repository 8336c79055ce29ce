"""The default editor: a linear attribute model, and a network on the map that corrects it."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from gmapkit.data.schema import Schema
from gmapkit.maps.geometric_map import GeometricMap
from gmapkit.models.editor import Belief, Editor
from gmapkit.models.residual.corrector import Corrector
from gmapkit.models.residual.estimator import Estimator
from gmapkit.models.residual.generator import UNIT_MM, Generator
from gmapkit.models.residual.linear import RIGID, LinearModel, Reading
from gmapkit.models.residual.linear_terms import Terms
from gmapkit.models.residual.sliding import undo_sliding


class ResidualEditor(Editor):
    """Adds a displacement to the face, so that its fine detail survives.

    Set `use_network` to False for the linear model's edit alone. Without `linear_edits`, the
    generator makes the whole edit, and the linear model only estimates labels.
    """

    kind = "residual"

    def __init__(
        self,
        gmap: GeometricMap,
        schema: Schema,
        *,
        rest: dict[str, str],
        curved: bool,
        components: int,
        variations: int,
        calibrated: bool,
        registered: bool = False,
        width: int,
        map_size: int,
        linear_edits: bool = True,
        generator: bool = False,
        corrector: bool = False,
    ) -> None:
        super().__init__(
            gmap,
            schema,
            rest=rest,
            curved=curved,
            components=components,
            variations=variations,
            calibrated=calibrated,
            registered=registered,
            width=width,
            map_size=map_size,
            linear_edits=linear_edits,
            generator=generator,
            corrector=corrector,
        )
        self.linear = LinearModel(
            schema, Terms(schema, rest, curved), len(gmap.uv), components, variations, registered
        )
        self.estimator = Estimator(schema.width, calibrated)
        self.network_map = gmap if gmap.size == (map_size, map_size) else gmap.resized(map_size)
        self.generator = (
            Generator(self.network_map.size, schema.width, width) if generator else None
        )
        self.corrector = Corrector(width, schema.width, components) if corrector else None
        self.linear_edits, self.use_network = linear_edits, True

    def add_generator(self, images: Tensor, labels: Tensor) -> None:
        """An untrained one, for faces with such maps and labels."""
        generator = Generator(self.network_map.size, self.schema.width, self.settings["width"])
        generator.to(images.device).initialize(images, labels, centred=self.linear_edits)
        self.generator, self.settings["generator"] = generator, True

    def edit(self, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        source, target = self.complete(x, source, target)
        edited = self.start(x, source, target)
        # A generator that never beat the linear model need not run.
        if self.use_network and self.generator is not None and self.generator.trust.any():
            edited = edited + self.correction(x, source, target)
        # Exactly x where nothing changes, but with the slope that would move it from there.
        moved = edited - x
        return torch.where(
            (source == target).all(1)[:, None, None], x + (moved - moved.detach()), edited
        )

    def start(self, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        """The edited faces before the generator's part. The labels have no NaN."""
        if not self.linear_edits:
            return x
        linear, reading = self.linear, self.read(x, source)
        edited = x + linear.displacement(reading, source, target)
        if self.use_network and self.corrector is not None and self.corrector.head.weight.any():
            image = self.network_map.rasterize(linear.without_rigid(x - linear.mean))
            drawn = self.corrector(image, reading.identity * linear.identity_scale, source, target)
            edited = edited + self.network_map.sample(drawn)
        return edited

    def correction(self, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        """The generator's part of the displacement: (B, N, 3)."""
        assert self.generator is not None
        drawn = self.generator(self.generator.contrast(self.image(x), source), source, target)
        return self.network_map.sample(drawn * UNIT_MM)

    def in_use(self, state: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, Any]]:
        switches = {"generator": "generator.trust", "corrector": "corrector.head.weight"}
        idle = [part for part, name in switches.items() if name in state and not state[name].any()]
        kept = {name: each for name, each in state.items() if name.split(".")[0] not in idle}
        return kept, self.settings | dict.fromkeys(idle, False)

    def estimate(self, x: Tensor) -> Tensor:
        return self.believe(x).labels

    def believe(self, x: Tensor) -> Belief:
        return self.estimator(self.linear, self.linear.evidence(x))

    def settle(self, face: Tensor) -> Tensor:
        return undo_sliding(face, self.gmap.faces, self.linear.mean, self.linear.basis.values)

    def read(self, x: Tensor, labels: Tensor) -> Reading:
        return self.linear.read(self.linear.evidence(x), self.linear.terms.actions(labels))

    def features(self, x: Tensor) -> Tensor:
        coordinates, precision, offsets, _ = self.linear.evidence(x)
        traits = self.linear.offsets[len(offsets) :, RIGID:]
        offsets = torch.cat(
            [offsets, traits @ self.linear.noise.whitening if self.linear.noise else traits]
        )
        sizes = (precision @ offsets.square().T).clamp_min(1e-12)
        return (coordinates * precision) @ offsets.T / sizes.sqrt()

    def image(self, x: Tensor) -> Tensor:
        """What the networks see: the map of each face's difference from the mean."""
        return self.network_map.rasterize(x - self.linear.mean) / UNIT_MM
