"""What a model makes of a face, in the attributes' own terms."""

import math
from dataclasses import dataclass, field

import numpy as np

from gmapkit.data.schema import Categorical, Numeric, Schema

NEAR = 0.1
"""A number's confidence is the chance that the truth is within this share of its range."""
MIN_AMOUNT = 0.05


@dataclass(frozen=True)
class Estimate:
    """One attribute of one face.

    Attributes:
        value: the likeliest.
        confidence: from 0 to 1, or None if the model cannot say.
        amounts: how much the face shows of each value, where 1 is the usual full amount. A face
            can show several actions at once, such as a smile and closed eyes.
        standard_error: of a number, in its own units.
    """

    value: str | float
    confidence: float | None
    amounts: dict[str, float] = field(default_factory=dict)
    standard_error: float | None = None

    def __str__(self) -> str:
        if not isinstance(self.value, str):
            spread = "" if self.standard_error is None else f" ± {self.standard_error:.2g}"
            return f"{self.value:.3g}{spread}"
        if self.confidence is None:
            return self.value
        if list(self.amounts) == [self.value] and abs(self.amounts[self.value] - 1) < MIN_AMOUNT:
            return f"{self.value} ({self.confidence:.0%} sure)"
        blend = " + ".join(f"{amount:.2f} {value}" for value, amount in self.amounts.items())
        return f"{self.value} ({self.confidence:.0%} sure; {blend})"


def decode_belief(
    schema: Schema, amounts: np.ndarray, certainty: np.ndarray
) -> dict[str, Estimate]:
    """From one face's (L,) rows of a `Belief`."""
    return {
        attribute.name: _category(attribute, amounts[place], certainty[place])
        if isinstance(attribute, Categorical)
        else _number(attribute, amounts[place], certainty[place])
        for attribute, place in schema.places()
    }


def _category(attribute: Categorical, amounts: np.ndarray, chances: np.ndarray) -> Estimate:
    order = np.argsort(-amounts, kind="stable")
    shown = {attribute.values[i]: float(amounts[i]) for i in order if amounts[i] >= MIN_AMOUNT}
    if np.isnan(chances).any():
        return Estimate(attribute.decode(amounts), None, shown)
    # Of several actions that are all but certain, the strongest names the face.
    best = order[chances[order].round(1).argmax()]
    return Estimate(attribute.values[best], float(chances[best]), shown)


def _number(attribute: Numeric, entries: np.ndarray, errors: np.ndarray) -> Estimate:
    if np.isnan(errors).any():
        return Estimate(attribute.decode(entries), None)
    share = max(float(errors[0]) / 2, 1e-9)  # of the range, which is 2 wide as an entry
    confidence = math.erf(NEAR / share / math.sqrt(2))
    return Estimate(
        attribute.decode(entries), confidence, {}, share * (attribute.high - attribute.low)
    )
