"""The memory and the time that work will take, and where there is room for it."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import psutil
import torch
from torch import Tensor

ROOM_FOR_WEIGHTS = 0.8  # of the free memory; the rest is for activations
ROOM_FOR_BATCH = 0.5


class Trial(NamedTuple):
    seconds: float
    activations: int  # bytes that the backward pass needs


def free_memory(device: torch.device) -> int:
    """In bytes. MPS shares the CPU's."""
    if device.type != "cuda":
        return int(psutil.virtual_memory().available)
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def fitting(device: torch.device, bytes_each: int, most: int) -> int:
    """How many items a batch may hold."""
    return max(1, min(most, int(ROOM_FOR_BATCH * free_memory(device)) // max(1, bytes_each)))


def shares_of_gpus(weights: int, free: Sequence[int]) -> dict[int, int]:
    """The bytes to allow on each GPU: the freest alone, or all, or none if they are too small."""
    room = {index: int(ROOM_FOR_WEIGHTS * size) for index, size in enumerate(free)}
    freest = max(room, key=room.__getitem__)
    if weights <= room[freest]:
        return {freest: room[freest]}
    return room if weights <= sum(room.values()) else {}


def try_out(loss: Callable[[], Tensor]) -> Trial:
    """Measure a forward and a backward pass, after one to warm up."""
    saved: dict[int, int] = {}

    def count(tensor: Tensor) -> Tensor:
        if tensor.requires_grad:
            saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.enable_grad():
        with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
            loss().backward()
        start = time.perf_counter()
        value = loss()
        value.backward()
        value.item()  # waits for an accelerator
    return Trial(time.perf_counter() - start, sum(saved.values()))
