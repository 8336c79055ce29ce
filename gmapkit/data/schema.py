"""The attributes that a model edits, and their encoding as one row of numbers."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gmapkit.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

# How far outside its training range a number may lie, as a share of that range.
EXTRAPOLATION = 0.25
MAX_WEIGHT = 10
RESTING_NAMES = ("neutral", "rest", "none")

Values = TypeVar("Values", np.ndarray, "Tensor")


def name_key(name: object) -> str:
    """What two spellings of a name share: "Jaw Left", "jaw-left" and "jaw_left" are one."""
    text = unicodedata.normalize("NFKC", str(name)).strip().casefold()
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "_", text)


@dataclass(frozen=True)
class Categorical:
    """One of several named values. The `asymmetric` ones, like a jaw moved left, do not mirror."""

    name: str
    values: tuple[str, ...]
    asymmetric: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", tuple(self.values))
        if len({name_key(value) for value in self.values}) < max(len(self.values), 1):
            raise InputError(f"The values of {self.name} must be distinct: {self.values}.")
        marked = sorted({self.index(value) for value in self.asymmetric})
        object.__setattr__(self, "asymmetric", tuple(self.values[i] for i in marked))

    @property
    def width(self) -> int:
        return len(self.values)

    @property
    def resting_value(self) -> str | None:
        """The value whose name says that the face is at rest, if there is one."""
        by_key = {name_key(value): value for value in self.values}
        return next((by_key[name] for name in RESTING_NAMES if name in by_key), None)

    def index(self, value: object) -> int:
        """The position of `value`, in any letter case."""
        try:
            return [name_key(known) for known in self.values].index(name_key(value))
        except ValueError:
            raise InputError(
                f"Unknown {self.name} {str(value)!r}. Choose from: {', '.join(self.values)}."
            ) from None

    def between(self, value: object) -> dict[str, float] | None:
        """Where the values are whole numbers, a number within them as a blend of its neighbours."""
        if isinstance(value, Mapping) or not all(each.isdecimal() for each in self.values):
            return None
        if not re.fullmatch(r"\d+\.\d*", str(value)):
            return None
        levels, number = sorted(self.values, key=int), float(str(value))
        for low, high in pairwise(levels):
            if int(low) <= number <= int(high) and int(high) > int(low):
                share = (number - int(low)) / (int(high) - int(low))
                return {low: 1 - share, high: share}
        return None

    def encode(self, value: object) -> np.ndarray:
        """One-hot for a value; for a {value: weight} blend, the weights as given."""
        value = self.between(value) or value
        entries = np.zeros(self.width, np.float32)
        for choice, weight in (value if isinstance(value, Mapping) else {value: 1}).items():
            share = finite_number(weight, f"The weight of {choice}")
            if abs(share) > MAX_WEIGHT:
                raise InputError(
                    f"The weight of {choice} must lie between -{MAX_WEIGHT} and {MAX_WEIGHT}; "
                    "1 is the whole way."
                )
            entries[self.index(choice)] += share
        return entries

    def decode(self, entries: np.ndarray) -> str:
        return self.values[int(entries.argmax())]

    def describe(self) -> str:
        text = f"{self.name} (categorical): {', '.join(self.values)}"
        return f"{text}; asymmetric: {', '.join(self.asymmetric)}" if self.asymmetric else text


@dataclass(frozen=True)
class Numeric:
    """A number, whose range `low`..`high` is encoded as -1..1."""

    name: str
    low: float
    high: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", finite_number(self.low, f"The least {self.name}"))
        object.__setattr__(self, "high", finite_number(self.high, f"The greatest {self.name}"))
        if self.low >= self.high:
            raise InputError(f"{self.name} has an empty range: {self.low:g} to {self.high:g}.")

    @property
    def width(self) -> int:
        return 1

    def scale(self, numbers: Values) -> Values:
        """Numbers in the attribute's own units as label entries, with no check of their range."""
        return (numbers - self.low) / (self.high - self.low) * 2 - 1

    def unscale(self, entries: ArrayLike) -> np.ndarray:
        return (np.asarray(entries, float) + 1) / 2 * (self.high - self.low) + self.low

    def encode(self, value: object) -> np.ndarray:
        entry = self.scale(np.array([finite_number(value, self.name)]))
        if abs(entry[0]) > 1 + 2 * EXTRAPOLATION:
            raise InputError(
                f"{self.name}={value} is too far outside the training data. "
                f"Choose from {self.low:g} to {self.high:g}."
            )
        return entry.astype(np.float32)

    def decode(self, entries: np.ndarray) -> float:
        return float(self.unscale(entries[0]))

    def describe(self) -> str:
        return f"{self.name} (numeric): {self.low:g} to {self.high:g}"


Attribute = Categorical | Numeric


@dataclass(frozen=True)
class Schema:
    """Attributes in order. A label row joins their entries, with NaN for those not known."""

    attributes: tuple[Attribute, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "attributes", tuple(self.attributes))
        if len({name_key(name) for name in self.names}) < len(self.attributes):
            raise InputError(f"Attribute names must be distinct: {', '.join(self.names)}.")

    @property
    def names(self) -> list[str]:
        return [attribute.name for attribute in self.attributes]

    @property
    def width(self) -> int:
        """L, the length of a label row."""
        return sum(attribute.width for attribute in self.attributes)

    @property
    def slices(self) -> dict[str, slice]:
        """Where each attribute lies in a label row."""
        slices, start = {}, 0
        for attribute in self.attributes:
            slices[attribute.name] = slice(start, start + attribute.width)
            start += attribute.width
        return slices

    @property
    def asymmetric_entries(self) -> np.ndarray:
        """(L,) bool: the entries that stand for asymmetric values."""
        marked = np.zeros(self.width, bool)
        for attribute, place in self.places():
            if isinstance(attribute, Categorical):
                marked[place] = [value in attribute.asymmetric for value in attribute.values]
        return marked

    @property
    def numeric_entries(self) -> np.ndarray:
        """(L,) bool: the entries that are numbers."""
        kinds = [isinstance(each, Numeric) for each in self.attributes]
        return np.repeat(kinds, [each.width for each in self.attributes])

    @property
    def resting_entries(self) -> list[int]:
        """The entries of a label row that stand for a face at rest."""
        return [
            place.start + attribute.index(attribute.resting_value)
            for attribute, place in self.places()
            if isinstance(attribute, Categorical) and attribute.resting_value
        ]

    def places(self) -> list[tuple[Attribute, slice]]:
        """Each attribute, with where it lies in a label row."""
        return list(zip(self.attributes, self.slices.values(), strict=True))

    def changed(self, source: np.ndarray, target: np.ndarray) -> list[Attribute]:
        """The attributes that two label rows both know, and differ in."""
        differs = np.abs(target - source) > 0
        return [attribute for attribute, place in self.places() if differs[place].any()]

    def attribute(self, name: str) -> Attribute:
        """The attribute of that name, in any letter case."""
        for attribute in self.attributes:
            if name_key(attribute.name) == name_key(name):
                return attribute
        raise InputError(f"Unknown attribute {name!r}. Choose from: {', '.join(self.names)}.")

    def encode(self, values: Mapping[str, Any], base: ArrayLike | None = None) -> np.ndarray:
        """The (L,) float32 row for {name: value or {value: weight}}. Unnamed attributes are NaN.

        With `base`, rows of shape (..., L), unnamed attributes keep their entries there, and a
        blend is topped up to a sum of 1 from it: {"smile": 0.3} is 30% of the way to a smile.
        """
        rows = np.full(self.width, np.nan) if base is None else np.asarray(base)
        rows = rows.astype(np.float32)
        for name, value in values.items():
            attribute = self.attribute(name)
            if value is None:
                continue
            entries, place = attribute.encode(value), self.slices[attribute.name]
            if isinstance(value, Mapping):
                entries = topped_up(entries, np.nan_to_num(rows[..., place]))
            rows[..., place] = entries
        return rows

    def decode(self, row: ArrayLike) -> dict[str, str | float]:
        """The likeliest value of each attribute that an (L,) row knows."""
        parts = [np.asarray(row)[place] for place in self.slices.values()]
        return {
            attribute.name: attribute.decode(entries)
            for attribute, entries in zip(self.attributes, parts, strict=True)
            if not np.isnan(entries).any()
        }

    def with_asymmetric(self, values: Iterable[str]) -> "Schema":
        """A copy in which exactly these values, each "value" or "name=value", are asymmetric."""
        choices = [
            (attribute.name, value)
            for attribute in self.attributes
            if isinstance(attribute, Categorical)
            for value in attribute.values
        ]
        marked = []
        for text in values:
            found = [
                (name, value)
                for name, value in choices
                if name_key(text) in (name_key(value), name_key(f"{name}={value}"))
            ]
            if not found:
                valid = ", ".join(value for _, value in choices)
                raise InputError(f"Unknown asymmetric value {text!r}. Choose from: {valid}.")
            marked += found
        return Schema(
            tuple(
                replace(each, asymmetric=tuple(v for name, v in marked if name == each.name))
                if isinstance(each, Categorical)
                else each
                for each in self.attributes
            )
        )

    def to_json(self) -> list[dict[str, Any]]:
        """Plain data for `json.dumps`."""
        return [asdict(attribute) for attribute in self.attributes]

    @classmethod
    def from_json(cls, data: Iterable[Mapping[str, Any]]) -> "Schema":
        return cls(tuple(Categorical(**a) if "values" in a else Numeric(**a) for a in data))

    def describe(self) -> str:
        return "\n".join(attribute.describe() for attribute in self.attributes)


def topped_up(blend: Values, base: Values) -> Values:
    """A blend's (..., width) weights, with as much of `base` as brings their sum to 1."""
    return blend + (1 - blend.sum(-1)[..., None]) * base


def finite_number(value: Any, what: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{what} must be a number, not {value!r}.")
    return number
