"""Defines an operator for torch: kernel, shape function, derivatives and vmap rule."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gmapkit.ops import torch_private
from gmapkit.ops.batching import vmap_rule

_library = torch.library.Library("gmapkit", "DEF")


def define(
    schema: str,
    *,
    allocate: Callable[..., Any],
    compute: Callable[..., Any],
    batched: tuple[int, ...],
    save: Callable[..., None] | None = None,
    backward: Callable[[Any, Tensor], tuple[Tensor | None, ...]] | None = None,
    linear: tuple[int, ...] = (0,),
    sums_like: int | None = None,
    direct: bool = False,
) -> Callable[..., Any]:
    """Define `torch.ops.gmapkit.<name>` and return it.

    Args:
        allocate: Returns uninitialized outputs.
        compute: Returns the outputs, on any device.
        batched: The arguments whose first axis is the batch, or 1 if the batch shares them.
        save: Called with `ctx` and the arguments, to keep what `backward` needs.
        backward: Returns the gradients of the leading arguments.
        linear: The arguments in which the operator is linear; these get forward-mode derivatives.
        sums_like: The argument whose first axis the output has, being summed over a shared one.
        direct: Whether all tensors but the first are constants. Plain calls then skip the
            dispatcher, which takes longer than a small kernel does.
    """
    name = _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    operator = getattr(torch.ops.gmapkit, name).default
    _library.impl(name, compute, "CompositeExplicitAutograd")
    torch.library.register_fake(operator, allocate, lib=_library)
    torch.library.register_vmap(operator, vmap_rule(operator, batched, sums_like), lib=_library)
    if not (save and backward):
        return operator

    def padded_backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, ...]:
        leading = () if gradient is None else backward(ctx, gradient)
        return leading + (None,) * (len(ctx.needs_input_grad) - len(leading))

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        save(ctx, *inputs)

    if torch_private.HAS_AUTOGRAD_NAMES:
        kernel, shortcut = torch_private.autograd_kernel(
            operator, compute, save, padded_backward, linear
        )
        _library.impl(name, kernel, "Autograd", with_keyset=True)
        return shortcut if direct else operator
    torch.library.register_autograd(
        operator, padded_backward, setup_context=setup_context, lib=_library
    )
    return operator
