"""Attributes as they are typed: `expression=smile:0.5`, `expression=all`, `age=20..70`."""

import itertools
import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gmapkit.data.schema import Attribute, Categorical, Schema, finite_number, name_key
from gmapkit.errors import InputError

MAX_TARGETS = 1000
SWEEP_STEPS = 6


class Target(NamedTuple):
    attributes: dict[str, Any]
    name: str
    """For a caption or a morph target: "smile", "age_60"."""
    folder: str
    """The swept values, "smile" or "60", safe as a folder's name. Empty if nothing is swept."""


def parse_targets(schema: Schema, settings: Iterable[str]) -> list[Target]:
    """Every combination of the values in `settings`, each of the form NAME=VALUES."""
    choices = _choices(schema, settings)
    if math.prod(map(len, choices.values())) > MAX_TARGETS:
        raise InputError(f"That is more than {MAX_TARGETS:,} combinations. Sweep fewer values.")
    swept = [name for name, values in choices.items() if len(values) > 1]
    targets, taken, titles = [], set(), set()
    for labels in itertools.product(*choices.values()):
        chosen = dict(zip(choices, labels, strict=True))
        words = [
            chosen[name]
            if isinstance(schema.attribute(name), Categorical)
            else f"{name}_{chosen[name]}"
            for name in swept or chosen
        ]
        folder = re.sub(r"[^\w+.-]+|^\.|\.$", "_", "_".join(chosen[name] for name in swept))
        while folder.casefold() in taken:
            folder += "_"
        taken.add(folder.casefold())
        attributes = {name: choices[name][label] for name, label in chosen.items()}
        title = "_".join(words)
        while title in titles:
            title += "_"
        titles.add(title)
        targets.append(Target(attributes, title, folder))
    return targets


def parse_source(schema: Schema, settings: Iterable[str]) -> dict[str, Any]:
    first, *others = parse_targets(schema, settings)
    if others:
        raise InputError("A face has one value of each attribute, so --from takes no sweep.")
    return first.attributes


def _choices(schema: Schema, settings: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Each named attribute's values, by their labels."""
    choices: dict[str, dict[str, Any]] = {}
    for setting in settings:
        for pair in re.split(r",(?=[^,=]+=)", setting):
            name, equals, text = pair.partition("=")
            if not equals:
                raise InputError(
                    f"{pair!r} is not NAME=VALUE. This model has:\n{schema.describe()}"
                )
            attribute = schema.attribute(name)
            values = choices.setdefault(attribute.name, {})
            for label, value in _values(attribute, text.strip()).items():
                attribute.encode(value)
                values[label] = value
    return choices


def _values(attribute: Attribute, text: str) -> dict[str, Any]:
    if isinstance(attribute, Categorical) and _is_value(attribute, text):
        value = attribute.values[attribute.index(text)]
        return {value: value}
    if not isinstance(attribute, Categorical) and re.fullmatch(r"\d+,\d", text):
        raise InputError(
            f"{attribute.name}={text} could be one number or two. Write {text.replace(',', '.')} "
            "for one, or repeat the option for two."
        )
    if "," in text:
        parts = [_values(attribute, part.strip()) for part in text.split(",")]
        return {label: value for part in parts for label, value in part.items()}
    everything = text.lower() in ("all", "*")
    if isinstance(attribute, Categorical) and attribute.between(text):
        return {text: text}
    if not isinstance(attribute, Categorical):
        numbers = _numbers(attribute, f"{attribute.low}..{attribute.high}" if everything else text)
        return {f"{number:.6g}": number for number in numbers}
    if everything:
        return {value: value for value in attribute.values}
    blend: dict[str, float] = {}
    for part in text.split("+"):
        name, colon, weight = part.rpartition(":")
        value = attribute.values[attribute.index(name if colon else part)]
        blend[value] = blend.get(value, 0) + (
            finite_number(weight, f"The weight of {value}") if colon else 1
        )
    return {"+".join(v if w == 1 else f"{v}_{w:g}" for v, w in blend.items()): blend}


def _is_value(attribute: Categorical, text: str) -> bool:
    return name_key(text) in map(name_key, attribute.values)


def _numbers(attribute: Attribute, text: str) -> list[float]:
    if ".." not in text:
        return [finite_number(text, attribute.name)]
    span, colon, step_text = text.partition(":")
    first, last = (finite_number(part, attribute.name) for part in span.split("..", 1))
    for end in (first, last):
        attribute.encode(end)
    if not colon:
        return np.linspace(first, last, SWEEP_STEPS).tolist()
    step = abs(finite_number(step_text, "A sweep's step"))
    if not abs(last - first) < step * MAX_TARGETS:
        raise InputError(f"{text} has more than {MAX_TARGETS:,} values. Take a larger step.")
    steps = np.arange(math.floor(abs(last - first) / step + 1e-9) + 1)
    return (first + math.copysign(step, last - first) * steps).tolist()
