"""Find, from one run of an encoder, the parts of its output that a head may read."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from modelprint.errors import ModelprintError

View = Callable[[Any], Tensor]  # of an encoder's output: [n, features], or all of its hidden state

CLASS_TOKEN, POOLER, PROJECTION = "cls_token_value", "pooler_output", "image_embeds"
MOST_PREFIX_TOKENS = 16  # any more are not class and register tokens, and a head may read them all


@contextmanager
def watching_grids(module: torch.nn.Module) -> Iterator[set[int]]:
    """Gathers how many positions each 2-D convolution gives. Those of one become the patch tokens."""
    grids: set[int] = set()
    with ExitStack() as hooks:
        for layer in module.modules():
            if isinstance(layer, torch.nn.Conv2d):
                hooks.enter_context(
                    layer.register_forward_hook(lambda _, __, out: grids.add(math.prod(out.shape[-2:])))
                )
        yield grids


def choose_views(output: Any, grids: set[int], *, speech: bool, pooling: str, use_pooler: bool) -> list[View]:
    """`output` is the encoder's for a few inputs, and `grids` were seen as it ran."""
    hidden = _hidden(output)
    given = [name for name in (CLASS_TOKEN, POOLER, PROJECTION) if _part(output, name) is not None]
    if pooling == "all" or (hidden.ndim not in (3, 4) and pooling == "auto"):
        return [_hidden]
    if hidden.ndim == 4:
        # Pictures are square, so the two axes of one length are the height and the width.
        axes = (1, 2) if hidden.shape[1] == hidden.shape[2] != hidden.shape[3] else (2, 3)
        tokens = [_field(CLASS_TOKEN)] * (CLASS_TOKEN in given)
        mean: View = lambda output: _hidden(output).float().mean(axes)  # noqa: E731
    elif hidden.ndim == 3:
        prefix = _prefix_tokens(hidden.shape[1], grids, speech)
        if pooling == "auto" and (prefix > MOST_PREFIX_TOKENS or (speech and not prefix)):
            return [_hidden]
        # Some heads read token 0 even where it is only a patch.
        tokens = [_token(index) for index in range(min(max(prefix, 1), MOST_PREFIX_TOKENS))]
        mean = lambda output: _hidden(output)[:, prefix:].float().mean(1)  # noqa: E731
    else:
        raise ModelprintError(f"this encoder's output has no tokens for --pooling {pooling}; leave that out")
    if pooling == "cls" and not tokens:
        raise ModelprintError("this encoder has no class token for --pooling cls; leave that out")
    if pooling != "auto":
        return tokens if pooling == "cls" else [mean]
    views = [*tokens, mean]
    for view in (_field(name) for name in given if use_pooler or name != POOLER):
        if not any(_is_same(view(output), other(output)) for other in views):
            views.append(view)
    return views


def _prefix_tokens(tokens: int, grids: set[int], speech: bool) -> int:
    """How many tokens stand before the patches or frames."""
    # Without a convolution to go by, a square picture gives a square number of patches.
    unseen = tokens if speech else math.isqrt(tokens) ** 2
    return tokens - max((grid for grid in grids if 1 < grid <= tokens), default=unseen)


def _part(output: Any, name: str) -> Any:
    return output.get(name) if isinstance(output, Mapping) else getattr(output, name, None)


def _hidden(output: Any) -> Tensor:
    hidden = output if isinstance(output, Tensor) else _part(output, "last_hidden_state")
    if not isinstance(hidden, Tensor):
        raise ModelprintError(
            "this encoder gives neither a tensor nor a last_hidden_state; "
            "wrap it in a module that does, and pass that as a CustomEncoder"
        )
    return hidden


def _token(index: int) -> View:
    return lambda output: _hidden(output)[:, index]


def _field(name: str) -> View:
    return lambda output: _part(output, name).flatten(1)


def _is_same(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and bool((first - second).norm() <= 1e-4 * first.norm())
