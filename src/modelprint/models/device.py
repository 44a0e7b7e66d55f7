"""Choose where a model runs, and in which precision."""

import torch

from modelprint.errors import ModelprintError, first_line

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        return accelerator or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ModelprintError(f"device {name!r} cannot be used ({first_line(error)}); try 'auto'") from error


def choose_dtype(device: torch.device, name: str = "auto", *, exact: bool = False) -> torch.dtype:
    """The fastest dtype; or, with `exact`, float32 wherever that is affordable."""
    if name != "auto":
        if name not in DTYPES:
            raise ModelprintError(f"unknown dtype {name!r}; use auto, {', '.join(DTYPES)}")
        return DTYPES[name]
    if device.type == "cuda":
        fast = torch.cuda.is_bf16_supported(including_emulation=False)
    elif device.type == "mps":
        fast = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        # Without these instructions bf16 is emulated, and several times slower than float32.
        fast = not exact and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
    return torch.bfloat16 if fast else torch.float32


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA has an error class for this; MPS and the CPU allocator have only a message."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return any(sign in str(error) for sign in ("out of memory", "can't allocate memory"))
