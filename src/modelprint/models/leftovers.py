"""Which of a checkpoint's unloaded tensors would have changed the model's output.

Where a tensor sits decides. One inside a part that runs, such as a scale beside a weight, belongs to that
part. A part of its own beside the network, such as a value head, is never on the way to the next token.
"""

import re
from collections.abc import Iterable
from typing import Any

import torch

# Masks and position tables, which older versions of transformers saved and newer ones compute.
_COMPUTED = re.compile(r"(masked_)?bias|\w*mask|inv_freq|(cos|sin)_cached|position_ids")


def vital_leftovers(network: Any, unloaded: Iterable[str]) -> list[str]:
    modules = dict(network.named_modules())
    buffers = {name.rpartition(".")[2] for name, _ in network.named_buffers()}
    places = {key: _place(key, modules, network.base_model_prefix) for key in unloaded}
    drafting = _drafting_layers(network, places.values())

    def matters(owner: torch.nn.Module, rest: list[str]) -> bool:
        if next(owner.parameters(recurse=False), None) is not None:
            return True
        if _COMPUTED.fullmatch(rest[-1]) and (len(rest) == 1 or rest[-1] != "bias"):
            return False
        if len(rest) == 1:
            return rest[0] not in buffers
        return owner not in (network, network.base_model) and (owner, rest[0]) not in drafting

    return sorted(key for key, place in places.items() if matters(*place))


def _place(key: str, modules: dict[str, Any], prefix: str) -> tuple[torch.nn.Module, list[str]]:
    """The innermost module that the key names, and the rest of it. A checkpoint may lack the prefix."""
    parts = key.split(".")
    for end in range(len(parts) - 1, 0, -1):
        for name in (".".join(parts[:end]), ".".join([prefix, *parts[:end]])):
            if name in modules:
                return modules[name], parts[end:]
    return modules[""], parts


def _drafting_layers(
    network: Any, places: Iterable[tuple[torch.nn.Module, list[str]]]
) -> set[tuple[torch.nn.Module, str]]:
    """Multi-token prediction is stored as layers after the last: declared, or with parts of their own."""
    declared = getattr(network.config, "num_nextn_predict_layers", None) or 0
    return {
        (owner, rest[0])
        for owner, rest in places
        if isinstance(owner, torch.nn.ModuleList)
        and rest[0].isdigit()
        and len(rest) > 2
        and (int(rest[0]) < len(owner) + declared or not any(hasattr(layer, rest[1]) for layer in owner))
    }
