"""The paper's editor: a generator that draws the whole face anew under a target label."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from gmapkit.data.schema import Categorical, Schema
from gmapkit.errors import InputError
from gmapkit.maps.geometric_map import GeometricMap
from gmapkit.models.editor import Editor
from gmapkit.models.paper.critic import Critic, Verdict
from gmapkit.models.paper.generator import Generator

MIN_MAP_SIZE = 16
# On a CPU, one face's activations stay in the cache.
FACES_AT_ONCE = {"cpu": 1, "cuda": 64}
NUMBERS_TRIED = 9


class PaperEditor(Editor):
    """The networks see faces with the vertex `anchor` at 0 and each axis divided by `extent`.

    They take a label as a code: its categorical entries, "symmetric", "asymmetric", then its
    numbers. A `critic_width` of None means no critic.
    """

    kind = "paper"
    reads_source = False
    extent: Tensor
    _classes: Tensor
    _numbers: Tensor
    _asymmetric: Tensor

    def __init__(
        self,
        gmap: GeometricMap,
        schema: Schema,
        *,
        anchor: int,
        extent: Sequence[float],
        width: int,
        critic_width: int | None,
        pyramid: bool = True,
    ) -> None:
        super().__init__(
            gmap,
            schema,
            anchor=anchor,
            extent=list(extent),
            width=width,
            critic_width=critic_width,
            pyramid=pyramid,
        )
        if min(gmap.size) < MIN_MAP_SIZE or any(side % 4 for side in gmap.size):
            raise InputError(
                f"The paper's networks need a map whose sides are multiples of 4 and at least "
                f"{MIN_MAP_SIZE}, not {gmap.size[0]}×{gmap.size[1]}. Build it at another size."
            )
        if len(extent) != 3 or not all(1e-3 < side < 1e6 for side in extent):
            raise InputError(f"A face's extent must be three lengths in millimetres, not {extent}.")
        self.anchor = range(len(gmap.uv))[anchor]
        self.generator = Generator(gmap.size, schema.width + 2, width)
        self.critic = (
            Critic(gmap.size, schema.width + 2, critic_width, pyramid) if critic_width else None
        )
        is_class = torch.tensor(
            [isinstance(each, Categorical) for each in schema.attributes for _ in range(each.width)]
        )
        self.class_count = int(is_class.sum()) + 2
        """How many entries of a code come before its numbers."""
        for name, values in {
            "extent": torch.tensor(extent, dtype=torch.float32),
            "_classes": is_class.nonzero()[:, 0],
            "_numbers": (~is_class).nonzero()[:, 0],
            "_asymmetric": torch.tensor(schema.asymmetric_entries).nonzero()[:, 0],
        }.items():
            self.register_buffer(name, values, persistent=False)

    def normalize(self, x: Tensor) -> Tensor:
        return (x - x[:, self.anchor, None]) / self.extent

    def encode(self, labels: Tensor) -> Tensor:
        """(B, L) labels as (B, L + 2) codes. What is unknown stays NaN."""
        marks = labels[:, self._asymmetric]
        asymmetric = torch.where((marks == 1).any(1), 1.0, marks.sum(1))[:, None]
        parts = [labels[:, self._classes], 1 - asymmetric, asymmetric, labels[:, self._numbers]]
        return torch.cat(parts, dim=1)

    def edit(self, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        """As in the paper, the source label plays no part, and a blend mixes whole results."""
        if target.isnan().any():
            target = torch.where(target.isnan(), self.estimate(x), target)
        for place in self._class_places():
            weights = target[:, place]
            if not (((weights == 0) | (weights == 1)).all() and (weights.sum(1) == 1).all()):
                return self._mix(x, source, target, place)
        # Mixing has no use for the generator's own slope in a category.
        categories = target.new_zeros(self.schema.width, dtype=torch.bool).index_fill(
            0, self._classes, True
        )
        return self._draw(x, torch.where(categories, target.detach(), target))

    def estimate(self, x: Tensor) -> Tensor:
        if self.critic is None:
            return torch.stack([self._least_moving_label(face) for face in x])
        logits = torch.cat([self._judge(part).logits for part in self._parts(x)])
        labels = logits.new_empty(len(x), self.schema.width)
        labels[:, self._classes] = logits[:, : self.class_count - 2]
        labels[:, self._numbers] = logits[:, self.class_count :].clamp(-1, 1)
        for place in self._class_places():
            labels[:, place] = F.one_hot(labels[:, place].argmax(1), place.stop - place.start)
        return labels

    def features(self, x: Tensor) -> Tensor:
        return torch.cat([self._judge(part).activations[-1].flatten(1) for part in self._parts(x)])

    def _class_places(self) -> list[slice]:
        places = self.schema.slices
        return [places[a.name] for a in self.schema.attributes if isinstance(a, Categorical)]

    def _parts(self, batch: Tensor) -> tuple[Tensor, ...]:
        return batch.split(FACES_AT_ONCE.get(batch.device.type, 1))

    def _draw(self, x: Tensor, labels: Tensor) -> Tensor:
        drawn = []
        for faces, codes in zip(self._parts(x), self._parts(self.encode(labels)), strict=True):
            images = self.gmap.rasterize(self.normalize(faces))
            drawn.append(self.gmap.sample(self.generator(images, codes[None], x.dtype)))
        return torch.cat(drawn) * self.extent + x[:, self.anchor, None]

    def _mix(self, x: Tensor, source: Tensor, target: Tensor, place: slice) -> Tensor:
        rows, values = target[:, place].nonzero(as_tuple=True)
        pure = target[rows]
        pure[:, place] = F.one_hot(values, place.stop - place.start)
        moves = self.edit(x[rows], source[rows], pure) - x[rows]
        return x.index_add(0, rows, moves * target[:, place][rows, values, None, None])

    def _judge(self, x: Tensor) -> Verdict:
        if self.critic is None:
            raise InputError(
                "This model has no critic, so it has no features. Import it with --critic."
            )
        return self.critic(self.gmap.rasterize(self.normalize(x)), dtype=x.dtype)

    def _least_moving_label(self, face: Tensor) -> Tensor:
        """Search one attribute at a time: a generator is trained to keep a face's own label."""
        best = face.new_zeros(self.schema.width)
        for place in self._class_places():
            best[place.start] = 1
        for attribute in sorted(self.schema.attributes, key=lambda each: -each.width):
            if isinstance(attribute, Categorical):
                choices = torch.eye(attribute.width)
            else:
                choices = torch.linspace(-1, 1, NUMBERS_TRIED)[:, None]
            labels = best.repeat(len(choices), 1)
            labels[:, self.schema.slices[attribute.name]] = choices.to(labels)
            moves = self._draw(face.expand(len(labels), -1, -1), labels) - face
            best = labels[(moves - moves.mean(1, keepdim=True)).norm(dim=2).mean(1).argmin()]
        return best
