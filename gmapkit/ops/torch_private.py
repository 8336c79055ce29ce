"""Every use of a private torch name. One that a later torch drops costs speed or a feature."""

from collections.abc import Callable
from functools import reduce
from operator import or_
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

AUTOGRAD_NAMES = (
    "torch._C:DispatchKey",
    "torch._C:DispatchKeySet.raw_repr",
    "torch._C:_AutoDispatchBelowAutograd",
    "torch._C:_after_autograd_keyset",
    "torch._C:_any_requires_grad",
    "torch._C:_are_functorch_transforms_active",
    "torch._functorch.utils:enable_single_level_autograd_function",
    "torch.autograd.forward_ad:_current_level",
    "torch.autograd.forward_ad:_set_fwd_grad_enabled",
    "torch.autograd.function:_SingleLevelFunction",
)
DISPATCH_NAMES = (
    "torch._C:_dispatch_keys",
    "torch._C:_dispatch_tls_local_include_set",
    "torch.autograd.profiler:_is_profiler_enabled",
)


def _exists(name: str) -> bool:
    try:
        resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


HAS_AUTOGRAD_NAMES = all(map(_exists, AUTOGRAD_NAMES))


def _key_set(*names: str) -> Any:
    keys = (torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)) for name in names)
    return reduce(or_, keys)


def _plain_cpu_test() -> Callable[[Tensor, Tensor], bool]:
    if not (HAS_AUTOGRAD_NAMES and all(map(_exists, DISPATCH_NAMES))):
        return lambda tensor, constant: False
    keys_of, modes = torch._C._dispatch_keys, torch._C._dispatch_tls_local_include_set
    profiler, overridden = torch.autograd.profiler, torch.overrides.has_torch_function_unary
    # The second of each is for inference mode.
    plain_tensors, no_modes = (
        {_key_set(*always, *usually).raw_repr(), _key_set(*always).raw_repr()}
        for always, usually in (
            (("CPU", "AutocastCPU"), ("AutogradCPU", "ADInplaceOrView")),
            (("BackendSelect",), ("ADInplaceOrView",)),
        )
    )
    return lambda tensor, constant: (
        not (overridden(tensor) or profiler._is_profiler_enabled or forward_ad._current_level >= 0)
        and keys_of(tensor).raw_repr() in plain_tensors
        # One that was saved under a transform stays wrapped after it.
        and keys_of(constant).raw_repr() in plain_tensors
        and modes().raw_repr() in no_modes
    )


is_plain_cpu = _plain_cpu_test()
"""Whether two tensors are ordinary ones on the CPU, with nothing tracing or transforming them."""


def cpu_has_bfloat16() -> bool:
    # oneDNN's own check also passes on AVX-512 chips that only emulate it, more slowly.
    return _exists("torch.cpu:_is_avx512_bf16_supported") and torch.cpu._is_avx512_bf16_supported()


def autograd_kernel(
    operator: Any,
    compute: Callable[..., Tensor],
    save: Callable[..., None],
    backward: Callable[..., Any],
    linear: tuple[int, ...],
) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    """An operator's kernel for the Autograd key, and a way to it that skips the dispatcher.

    The second is for operators whose other tensors are constants. Both need `HAS_AUTOGRAD_NAMES`.
    Unlike `torch.library.register_autograd`, they serve `torch.func` and forward mode.
    """
    # With just these keys, nothing stands between autograd and the kernel.
    plain_keys = {_key_set(name, f"Autograd{name}").raw_repr() for name in ("CPU", "CUDA")}

    def below_autograd(keys: Any, arguments: tuple[Any, ...]) -> Tensor:
        with torch._C._AutoDispatchBelowAutograd():
            if keys.raw_repr() in plain_keys:
                return compute(*arguments)
            # An outer transform may be differentiating too.
            with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
                return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    def forward(ctx: Any, *arguments: Any) -> Tensor:
        *operands, keys = arguments
        save(ctx, *operands)
        if forward_ad._current_level >= 0:
            ctx.set_materialize_grads(False)
            ctx.operands = operands
        return below_autograd(keys, arguments[:-1])

    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        moving = [k for k, tangent in enumerate(tangents) if tangent is not None]
        if not set(moving) <= set(linear):
            raise NotImplementedError("uv has reverse-mode derivatives only; use vjp or jacrev.")
        # Torch turns forward mode off in here, which would hide this product from an outer level.
        with forward_ad._set_fwd_grad_enabled(True):
            operands = [
                forward_ad.unpack_dual(each).primal if k in moving else each
                for k, each in enumerate(ctx.operands)
            ]
            return sum(operator(*operands[:k], tangents[k], *operands[k + 1 :]) for k in moving)

    def direct_forward(ctx: Any, source: Tensor, constants: tuple[Any, ...]) -> Tensor:
        save(ctx, source, *constants)
        return compute(source, *constants)

    def node_type(**methods: Callable[..., Any]) -> Any:
        return type(
            f"Gmapkit{operator.overloadpacket.__name__.title()}",
            (torch.autograd.function._SingleLevelFunction,),
            {key: staticmethod(method) for key, method in methods.items()},
        )

    node = node_type(forward=forward, backward=backward, jvp=jvp)
    direct_node = node_type(forward=direct_forward, backward=backward)

    def kernel(keys: Any, *arguments: Any) -> Tensor:
        recording = torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)
        if not recording and forward_ad._current_level < 0:
            return below_autograd(keys, arguments)
        if not torch._C._are_functorch_transforms_active():
            return node.apply(*arguments, keys)
        with torch._functorch.utils.enable_single_level_autograd_function():
            return node.apply(*arguments, keys)

    def direct(source: Tensor, *constants: Any) -> Tensor:
        if torch.compiler.is_compiling() or not is_plain_cpu(source, constants[0]):
            return operator(source, *constants)
        if source.requires_grad and torch.is_grad_enabled():
            return direct_node.apply(source, constants)
        return compute(source, *constants)

    return kernel, direct
