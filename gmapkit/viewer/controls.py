"""A control for each of a model's attributes."""

from collections.abc import Callable, Mapping
from typing import Any

from gmapkit.data.schema import Categorical, Schema

STEPS = 100


class Controls:
    """A number has one slider. A category has one for each value: how far to go towards it."""

    def __init__(
        self, gui: Any, schema: Schema, seen: Mapping[str, Any], on_change: Callable[[], None]
    ) -> None:
        gui.add_button("Reset").on_click(lambda _: self._reset())
        self.sliders: dict[tuple[str, str | None], Any] = {}
        """By attribute, and by value or None."""
        # The longest list comes last, so that it pushes nothing out of sight.
        for attribute in sorted(schema.attributes, key=lambda attribute: attribute.width):
            name = attribute.name
            if isinstance(attribute, Categorical):
                with gui.add_folder(f"{name} (seems {seen[name]})"):
                    for value in attribute.values:
                        self.sliders[name, value] = gui.add_slider(value, 0.0, 1.0, 1 / STEPS, 0.0)
            else:
                low, high = attribute.low, attribute.high
                step = 10.0 ** int(f"{(high - low) / STEPS:e}".partition("e")[2])
                start = min(max(round(seen[name] / step) * step, low), high)
                self.sliders[name, None] = gui.add_slider(name, low, high, step, start)
        self._starts = {key: slider.value for key, slider in self.sliders.items()}
        for slider in self.sliders.values():
            slider.on_update(lambda _: on_change())

    def attributes(self) -> dict[str, Any]:
        """Those whose sliders have been moved, as `translate` takes them."""
        to: dict[str, Any] = {}
        for (name, value), slider in self.sliders.items():
            # The box beside a slider takes any number.
            setting = min(max(slider.value, slider.min), slider.max)
            if setting != self._starts[name, value]:
                to[name] = setting if value is None else to.get(name, {}) | {value: setting}
        return to

    def _reset(self) -> None:
        for key, slider in self.sliders.items():
            slider.value = self._starts[key]
