"""The `torch.func.vmap` rule of every operator: fold the mapped axis into the batch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def vmap_rule(
    operator: Callable[..., Any], batched: tuple[int, ...], sums_like: int | None
) -> Callable[..., Any]:
    def rule(info: Any, axes: tuple[int | None, ...], *arguments: Any) -> tuple[Any, Any]:
        count = info.batch_size
        mapped = {
            k: arguments[k].movedim(axis, 0) for k, axis in enumerate(axes) if axis is not None
        }

        def call(replaced: dict[int, Tensor]) -> tuple[Tensor, ...]:
            outputs = operator(*(replaced.get(k, value) for k, value in enumerate(arguments)))
            return outputs if isinstance(outputs, tuple) else (outputs,)

        if mapped.keys() <= set(batched):
            present = [k for k in batched if arguments[k] is not None]
            stacks = {k: mapped.get(k, arguments[k][None]) for k in present}
            items = stacks[batched[0]].shape[1]
            shared = sums_like is None and all(stacks[k].shape[:2] == (1, 1) for k in present[1:])
            folded = {
                k: stacks[k].expand(count, items, *stacks[k].shape[2:]).flatten(0, 1)
                for k in (present[:1] if shared else present)
            }
            outputs = [output.unflatten(0, (count, items)) for output in call(folded)]
            if sums_like is not None and stacks[sums_like].shape[1] == 1:
                outputs = [output.sum(1, keepdim=True) for output in outputs]
        else:  # each mapped element has its own triangles or matrix
            results = [call({k: stack[i] for k, stack in mapped.items()}) for i in range(count)]
            outputs = [torch.stack(column) for column in zip(*results, strict=True)]
        return (outputs[0], 0) if len(outputs) == 1 else (tuple(outputs), (0,) * len(outputs))

    return rule
