"""The default editor: a linear attribute model, and a network on the map that corrects it."""

import torch
from torch import Tensor, nn

from gmapkit.data.schema import Schema
from gmapkit.maps.geometric_map import GeometricMap
from gmapkit.models.editor import Belief, Editor
from gmapkit.models.residual.estimator import Estimator
from gmapkit.models.residual.linear import RIGID, LinearModel, Reading
from gmapkit.models.residual.linear_terms import Terms
from gmapkit.models.residual.network import Corrector
from gmapkit.models.residual.sliding import undo_sliding

INPUT_UNIT_MM = 4.0
CODE_WIDTH = 32


class ResidualEditor(Editor):
    """Adds a displacement to the face, so that its fine detail survives.

    Set `use_network` to False for the linear model's edit alone.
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
        )
        self.linear = LinearModel(
            schema, Terms(schema, rest, curved), len(gmap.uv), components, variations, registered
        )
        self.estimator = Estimator(schema.width, calibrated)
        self.network = Corrector(width, schema.width, min(components, CODE_WIDTH))
        self.network_map = gmap if gmap.size == (map_size, map_size) else gmap.resized(map_size)
        self.use_network = True

    def edit(self, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        source, target = self.complete(x, source, target)
        reading = self.read(x, source)
        edited = x + self.linear.displacement(reading, source, target)
        # A network that never beat the linear model is still zero, and need not run.
        if self.use_network and self.network.head.weight.any():
            edited = edited + self.correction(self.network, x, reading, source, target)
        return torch.where((source == target).all(1)[:, None, None], x, edited)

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
        """What the networks see: the map of each face's difference from the mean, pose aside."""
        difference = self.linear.without_rigid(x - self.linear.mean)
        return self.network_map.rasterize(difference / INPUT_UNIT_MM)

    def correction(
        self, network: nn.Module, x: Tensor, reading: Reading, source: Tensor, target: Tensor
    ) -> Tensor:
        """A `Corrector`'s share of the displacement: (B, N, 3)."""
        code = (reading.identity * self.linear.identity_scale)[:, :CODE_WIDTH]
        return self.network_map.sample(network(self.image(x), code, source, target))
