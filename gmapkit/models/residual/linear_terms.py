"""How the linear model reads a label row: as terms that each scale one offset of the face."""

from collections.abc import Mapping
from itertools import combinations, product

import torch
from torch import Tensor, nn

from gmapkit.data.schema import Categorical, Numeric, Schema


class Terms(nn.Module):
    """Splits attributes into actions and traits.

    An action is a value, such as a smile, that a face takes on from rest and that adapts to that
    face. `rest` names the resting value of each attribute made of actions. The other attributes
    are traits, such as gender and age, which change the resting face itself. With `curved`,
    traits also get squares and pairwise products.
    """

    action_entries: Tensor
    _factors: Tensor

    def __init__(self, schema: Schema, rest: Mapping[str, str], curved: bool) -> None:
        super().__init__()
        self.rest, self.curved = dict(rest), curved
        self.action_groups: dict[str, slice] = {}
        actions: list[int] = []
        traits: list[list[int]] = []
        squares = []
        for attribute, place in schema.places():
            entries = list(range(place.start, place.stop))
            if isinstance(attribute, Numeric):
                traits.append(entries)
                squares.append((place.start, place.start))
            elif isinstance(attribute, Categorical) and attribute.name in rest:
                del entries[attribute.index(rest[attribute.name])]
                self.action_groups[attribute.name] = slice(len(actions), len(actions + entries))
                actions += entries
            else:
                traits.append(entries[1:])

        # Every trait term is a product of two entries; the entry after the last stands for 1.
        factors = [(entry, schema.width) for entries in traits for entry in entries]
        self.linear_trait_count = len(factors)
        if curved:
            factors += squares
            factors += [pair for both in combinations(traits, 2) for pair in product(*both)]
        self.action_count, self.trait_count = len(actions), len(factors)
        self.register_buffer("action_entries", torch.tensor(actions).long(), persistent=False)
        self.register_buffer("_factors", torch.tensor(factors).long().view(-1, 2), persistent=False)

    def actions(self, labels: Tensor) -> Tensor:
        """(B, L) -> (B, action_count)."""
        return labels[:, self.action_entries]

    def traits(self, labels: Tensor) -> Tensor:
        """(B, L) -> (B, trait_count)."""
        return nn.functional.pad(labels, (0, 1), value=1)[:, self._factors].prod(-1)

    def expected(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The actions and traits of many rows, averaged over whatever a row does not know.

        An average term says nothing about its offset, which leaves that label out of a fit.
        """
        filled = torch.where(labels.isnan(), labels.nanmean(0).nan_to_num(), labels)
        traits = self.traits(labels)
        unknown_square = traits.isnan() & (self._factors[:, 0] == self._factors[:, 1])
        average = traits.nanmean(0).nan_to_num()
        return self.actions(filled), torch.where(unknown_square, average, self.traits(filled))
