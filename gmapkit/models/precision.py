"""Which number format convolutions run in."""

import torch

from gmapkit.ops.torch_private import cpu_has_bfloat16


def compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The dtype for "float32", "bfloat16" or "auto": bfloat16 where the hardware has it."""
    if precision == "auto":
        return torch.bfloat16 if _has_bfloat16(device) else torch.float32
    return {"float32": torch.float32, "bfloat16": torch.bfloat16}[precision]


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and cpu_has_bfloat16()
