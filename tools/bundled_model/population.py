"""People and their expressions on the bundled template, drawn from the scan-derived sources."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.special import softmax

from gmapkit.data.synthetic import EXPRESSIONS, OLDEST, YOUNGEST
from gmapkit.mesh.deformation_transfer import DeformationTransfer
from gmapkit.mesh.face.anatomy import nose_tip, ramp
from gmapkit.models.model import Model
from tools.bundled_model.sources import Averages, Gnm, Ict
from tools.bundled_model.traits import Traits, symmetric, terms

ICT_AGE = 35
"""The age that ICT's mean face is taken to have."""
TRAIT_REGIONS = 6
TRAIT_SPREAD = 0.55
"""How far a region of one face strays from its gender and age, in units of their terms."""
KEPT_TRAIT_SHARE = 0.5
"""Of the spread of ICT's modes along gender and age, what people of one group keep."""

# Each expression is a blend of ICT's actions, with the sample data's weights, and of a GNM
# performance where one matches. GNM's actors pull their faces as far as they go.
# expression: (GNM's labels, the part of the face that they are used for, strength, mean share)
GNM_EXPRESSIONS = {
    "smile": (("happy", "smile_wide"), "whole", 0.55, 0.7),
    "mouth_stretch": (("stretch_face",), "lower", 0.8, 0.5),
    "anger": (("snarl", "disgust"), "whole", 1.0, 0.4),
    "mouth_left": (("mouth_left",), "lower", 0.7, 0.5),
    "mouth_right": (("mouth_right",), "lower", 0.7, 0.5),
    "lip_puckerer": (("pucker",), "lower", 0.8, 0.5),
    "lip_funneler": (("funneler",), "lower", 0.8, 0.5),
    "sadness": (("corners_down",), "whole", 1.0, 0.3),
    "lip_roll": (("lips_roll_in",), "lower", 0.5, 0.3),
    "grin": (("platysma",), "lower", 1.0, 0.3),
    "cheek_blowing": (("blow",), "lower", 0.9, 0.5),
    "brow_raiser": (("surprise", "stretch_face"), "upper", 1.0, 0.3),
}
ICT_STRENGTH, ICT_SMILE_STRENGTH = 0.8, 0.55
"""A rig's shape at weight 1 is its extreme, and a smile for the camera is far from that."""
STRENGTH_SPREAD, ACTION_SPREAD, SIDE_SPREAD = 0.27, 0.45, 0.08
LID_CLOSURE = (0.9, 1.0)


@dataclass(frozen=True)
class Person:
    gender: str
    age: int
    ict_weights: np.ndarray
    trait_offset: np.ndarray
    """(V, 3): what gender and age add to ICT's modes."""


@dataclass(frozen=True)
class Performance:
    ict_weights: np.ndarray
    gnm_offset: np.ndarray


class Population:
    def __init__(self, folder: Path, model: Model) -> None:
        """On `model`'s template."""
        template, mirror = model.template, model.gmap.mirror.numpy()
        self.template, self.ict = template, Ict(folder, template)
        self.mean = symmetric(self.ict.binding.shape, mirror)
        self.gnm = Gnm(folder, template, self.mean)
        self.averages = Averages(folder, template, self.mean)
        self._identities = self.ict.binding.to_template(self.ict.identities)
        self._actions = self.ict.binding.to_template(self.ict.actions)
        open_mouth = self._actions[self.ict.action_names.index("jawOpen")]
        self.traits = Traits(self.averages, self.mean, mirror, open_mouth)
        self._within_group = _without_traits(self._identities, self.traits.fields[:2])
        self._transfer = DeformationTransfer(self.mean, template.faces)

        points = self.mean - nose_tip(self.mean)
        upper = ramp(points[:, 1:2], 10, 30)
        self._parts = {"whole": np.ones_like(upper), "upper": upper, "lower": 1 - upper}
        heights = np.linspace(-65, 55, TRAIT_REGIONS)[:, None]
        self._regions = softmax(-cdist(points[:, 1:2], heights, "sqeuclidean") / 15**2, axis=1)

    def person(self, rng: np.random.Generator) -> Person:
        male, age = int(rng.integers(2)), int(rng.integers(YOUNGEST, OLDEST + 1))
        weights = np.tile(terms(male, age) - terms(0.5, ICT_AGE), (len(self.mean), 1))
        weights[:, :2] += self._regions @ rng.normal(0, TRAIT_SPREAD, (TRAIT_REGIONS, 2))
        offset = np.einsum("vt,tvi->vi", weights, self.traits.fields)
        modes = self._within_group @ rng.normal(size=len(self._identities))
        return Person(("female", "male")[male], age, modes, offset)

    def performance(self, expression: str, rng: np.random.Generator) -> Performance:
        """Nobody performs an expression as anybody else does."""
        strength = _around_one(STRENGTH_SPREAD, rng)
        weights = np.zeros(len(self._actions))
        for index, (action, weight) in enumerate(EXPRESSIONS[expression].items()):
            if action == "eyeBlink":
                weight = rng.uniform(*LID_CLOSURE)
            else:
                # The first action makes the expression, and the others colour it.
                own = _around_one(ACTION_SPREAD if index else ACTION_SPREAD / 3, rng)
                weight *= (
                    (ICT_SMILE_STRENGTH if expression == "smile" else ICT_STRENGTH) * strength * own
                )
            for place, name in enumerate(self.ict.action_names):
                if name.partition("_")[0] == action:
                    side = 1 if action == "eyeBlink" else _around_one(SIDE_SPREAD, rng)
                    weights[place] = weight * side
        if expression not in GNM_EXPRESSIONS:
            return Performance(weights, np.zeros_like(self.mean))
        labels, part, level, mean_share = GNM_EXPRESSIONS[expression]
        share = rng.beta(mean_share, 1 - mean_share)
        drawn = self.gnm.draw(rng.choice(labels), rng).astype(np.float32)
        offset = np.tensordot(drawn, self.gnm.components, 1) * self._parts[part]
        return Performance((1 - share) * weights, share * level * strength * offset)

    def at_rest(self, person: Person) -> np.ndarray:
        return (
            self.mean + np.tensordot(person.ict_weights, self._identities, 1) + person.trait_offset
        )

    def offset(self, performance: Performance) -> np.ndarray:
        """(V, 3): the performance on the mean face."""
        return np.tensordot(performance.ict_weights, self._actions, 1) + performance.gnm_offset

    def face(self, person: Person, performance: Performance) -> np.ndarray:
        return self._transfer.apply(self.mean + self.offset(performance), self.at_rest(person))


def _around_one(spread: float, rng: np.random.Generator) -> float:
    return float(rng.gamma(spread**-2, spread**2))


def _without_traits(modes: np.ndarray, traits: np.ndarray) -> np.ndarray:
    """(K, K): takes standard normal weights to those of people of one gender and age.

    ICT's modes vary in both, unlabelled. Left in, that would contradict the labels.
    """
    flat = modes.reshape(len(modes), -1)
    gram, identity = flat @ flat.T, np.eye(len(flat))

    def nearest_likely(trait: np.ndarray) -> np.ndarray:
        """The weights, of length 1, that come nearest to the trait."""

        def weights(ridge: float) -> np.ndarray:
            return np.linalg.solve(gram + ridge * identity, flat @ trait.ravel())

        return weights(brentq(lambda ridge: np.linalg.norm(weights(ridge)) - 1, 0, gram.trace()))

    directions = np.linalg.qr(np.column_stack([nearest_likely(trait) for trait in traits])).Q
    return identity - (1 - KEPT_TRAIT_SHARE) * directions @ directions.T
