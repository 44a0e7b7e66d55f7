"""Use what belongs to the caller, and leave it as it was."""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
import transformers
from torch import Tensor

from modelprint.checkpoints.files import combine_digests

PIECE_BYTES = 1 << 26


@contextmanager
def borrowed(network: torch.nn.Module) -> Iterator[None]:
    """Evaluation mode, with no gradients for the weights."""
    training = {module: module.training for module in network.modules()}
    trainable = [weight for weight in network.parameters() if weight.requires_grad]
    try:
        network.eval().requires_grad_(False)
        yield
    finally:
        for module, mode in training.items():
            module.training = mode
        for weight in trainable:
            weight.requires_grad_(True)


def parameter_digest(network: torch.nn.Module) -> str:
    """Of its parameters' bytes, in pieces, as one SHA-256 cannot use two cores."""
    pieces, room = [list[Tensor]()], PIECE_BYTES
    for weight in network.parameters():
        octets = weight.detach().contiguous().flatten().view(torch.uint8)
        while len(octets) > room:
            pieces[-1].append(octets[:room])
            octets, room = octets[room:], PIECE_BYTES
            pieces.append([])
        pieces[-1].append(octets)
        room -= len(octets)

    def digest(piece: list[Tensor]) -> str:
        running = hashlib.sha256()
        for part in piece:
            running.update(part.cpu().numpy().data)
        return running.hexdigest()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return combine_digests(list(pool.map(digest, pieces)))


@contextmanager
def quiet_transformers() -> Iterator[None]:
    log = transformers.logging
    verbosity, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        if bars:
            log.enable_progress_bar()
