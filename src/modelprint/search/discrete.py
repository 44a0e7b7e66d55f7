"""Greedy coordinate search for prompt suffixes, several probes to a batch.

With wide, uniform proposals and forced moves this is GCG (Zou et al., 2023). The default
settings spend the same forward passes better; `SearchSettings` says how.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from modelprint.models.language import LanguageModel, Reducer
from modelprint.search.settings import SearchSettings
from modelprint.search.vocabulary import Vocabulary

LEAST_GAIN = 0.02  # less than this is rounding noise, and counts as a stall
FULL_BATCH = 4  # with fewer probes, a step's time goes on reading the weights

Suffix = tuple[int, ...]
Edit = tuple[int, int]  # (position, piece)


@dataclass(frozen=True)
class Term:
    """One model's share of the loss. Terms after the first must not be negative."""

    model: LanguageModel
    loss: Callable[[Tensor, Tensor], Tensor]  # (logits [m, vocab], task index [m]) -> [m]


@dataclass(frozen=True)
class Task:
    index: int
    start: Suffix
    rng: np.random.Generator
    banned: Sequence[int] = ()  # pieces to keep out of the suffix


@dataclass(frozen=True)
class Found:
    index: int
    prompt: str
    loss: float
    steps: int


@dataclass
class _State:
    task: Task
    suffix: Suffix
    best: Suffix
    loss: float = math.inf
    best_loss: float = math.inf
    steps: int = 0
    stalled: int = 0
    ranked: np.ndarray | None = None  # [positions, top_k] pieces, most promising first
    tried: set[Edit] = field(default_factory=set)
    runners_up: list[Edit] = field(default_factory=list)
    trend: Tensor | None = None  # [positions, pieces]: earlier rankings, fading

    def go_to(self, suffix: Suffix, loss: float) -> None:
        self.suffix, self.loss, self.ranked, self.tried = suffix, loss, None, set()
        if loss < self.best_loss:
            self.best, self.best_loss = suffix, loss


class Search:
    def __init__(
        self, terms: Sequence[Term], vocabulary: Vocabulary, base_prompt: str, settings: SearchSettings
    ) -> None:
        self.terms = terms
        self.vocabulary = vocabulary
        self.base_prompt = base_prompt
        self.settings = settings
        self._heads = [term.model.encode([base_prompt])[0] for term in terms]
        self._embeddings = [  # [pieces, hidden] for each term
            term.model.embeddings[ids] for term, ids in zip(terms, vocabulary.token_ids, strict=True)
        ]
        if settings.equalise:
            self._embeddings = [_equalised(embeddings) for embeddings in self._embeddings]

    def run(self, tasks: Iterable[Task], on_steps: Callable[[int], None] = lambda _: None) -> Iterator[Found]:
        """Yield each probe as it finishes; a waiting task takes its place in the batch."""
        settings, waiting = self.settings, iter(tasks)
        goal = -math.inf if settings.goal is None else settings.goal
        active: list[_State] = []
        while active := active + [
            _State(task, task.start, task.start) for task in islice(waiting, settings.batch - len(active))
        ]:
            self._step(active)
            on_steps(len(active))
            for state in [s for s in active if s.steps >= settings.steps or s.best_loss <= goal]:
                active = [other for other in active if other is not state]
                on_steps(settings.steps - state.steps)
                yield Found(state.task.index, self._prompt(state.best), state.best_loss, state.steps)

    def _step(self, states: list[_State]) -> None:
        self._rank([state for state in states if state.ranked is None])
        count = self.settings.candidates * (max(1, FULL_BATCH // len(states)) if self.settings.greedy else 1)
        candidates = [self._round_trips(self._propose(state, count)) for state in states]
        losses = self._losses(0, states, candidates)
        if len(self.terms) > 1:
            # The other terms only add, so they need see only the first term's best.
            orders = [
                [i for i in np.argsort(loss)[: self.settings.rechecks] if loss[i] < state.loss]
                for state, loss in zip(states, losses, strict=True)
            ]
            candidates = [[group[i] for i in order] for group, order in zip(candidates, orders, strict=True)]
            losses = [loss[order] for loss, order in zip(losses, orders, strict=True)]
            for term in range(1, len(self.terms)):
                extra = self._losses(term, states, candidates)
                losses = [a + b for a, b in zip(losses, extra, strict=True)]
        for state, group, loss in zip(states, candidates, losses, strict=True):
            state.steps += 1
            self._move(state, group, loss)

    def _rank(self, states: list[_State]) -> None:
        """Rank each position's replacements by the loss's first-order change."""
        if not states:
            return
        length = max(len(state.suffix) for state in states)
        change = torch.zeros(
            len(states), length, len(self.vocabulary.pieces), device=self.terms[0].model.device
        )
        for index, (term, embeddings) in enumerate(zip(self.terms, self._embeddings, strict=True)):
            sequences = [self._tokens(index, state.suffix) for state in states]
            reducer = _for_tasks(term, [state.task.index for state in states])
            gradient = term.model.gradients(sequences, reducer, length)  # [states, length, hidden]
            change += (gradient @ embeddings.T).to(change.device)
        top_k = min(self.settings.top_k, change.shape[-1] // 2)
        for state, padded in zip(states, change, strict=True):
            scores = padded[-len(state.suffix) :]  # [positions, pieces]
            if self.settings.momentum:
                scores /= scores.std(1, keepdim=True).clamp(min=1e-12)
                if state.trend is not None:
                    scores += self.settings.momentum * state.trend
                state.trend = scores.clone()
            scores[:, list(state.task.banned)] = math.inf
        rankings = change.topk(top_k, largest=False).indices.cpu().numpy()  # the one trip to the host
        for state, ranked in zip(states, rankings, strict=True):
            state.ranked = ranked[-len(state.suffix) :]

    def _propose(self, state: _State, count: int) -> list[Suffix]:
        assert state.ranked is not None
        settings = self.settings
        length, top_k = state.ranked.shape
        # A change costs one forward pass for each token from there to the end.
        by_position = np.arange(length, 0, -1.0) ** -settings.late_bias
        by_rank = np.arange(1.0, top_k + 1) ** -settings.rank_bias
        weights = np.outer(by_position, by_rank).ravel()
        order = np.argsort(state.task.rng.exponential(size=weights.size) / weights)
        edits = ((int(i) // top_k, int(state.ranked.flat[i])) for i in order)
        fresh = list(islice((edit for edit in edits if edit not in state.tried), count))
        state.tried.update(fresh)
        proposals = [_apply(state.suffix, [edit]) for edit in fresh]
        proposals += [_apply(state.suffix, state.runners_up[: n + 1]) for n in range(len(state.runners_up))]
        if settings.greedy and state.loss == math.inf:
            return list(dict.fromkeys([state.suffix, *proposals]))  # the start may be the best there is
        return [suffix for suffix in dict.fromkeys(proposals) if suffix != state.suffix]

    def _round_trips(self, suffixes: list[Suffix]) -> list[Suffix]:
        """Keep the suffixes whose whole prompt, as text, gives back the same tokens."""
        for index, term in enumerate(self.terms):
            encoded = term.model.encode([self._prompt(suffix) for suffix in suffixes])
            suffixes = [s for s, ids in zip(suffixes, encoded, strict=True) if ids == self._tokens(index, s)]
        return suffixes

    def _losses(self, index: int, states: list[_State], candidates: list[list[Suffix]]) -> list[np.ndarray]:
        owners = [state.task.index for state, group in zip(states, candidates, strict=True) for _ in group]
        if not owners:
            return [np.empty(0) for _ in states]
        term = self.terms[index]
        sequences = [self._tokens(index, suffix) for group in candidates for suffix in group]
        found = term.model.evaluate(sequences, _for_tasks(term, owners), share_prefixes=True)
        losses = found.nan_to_num(math.inf, math.inf).numpy()
        return np.split(losses, np.cumsum([len(group) for group in candidates])[:-1])

    def _move(self, state: _State, candidates: list[Suffix], losses: np.ndarray) -> None:
        order = [i for i in np.argsort(losses) if losses[i] < state.loss or not self.settings.greedy]
        gained = bool(order) and losses[order[0]] < state.loss - LEAST_GAIN
        state.stalled = 0 if gained else state.stalled + 1
        state.runners_up = []
        if order:
            chosen = candidates[order[0]]
            # Improvements at other positions often add up, so the next step tries them together.
            taken = {position for position, _ in _edits(state.suffix, chosen)}
            for position, piece in (edit for i in order[1:] for edit in _edits(state.suffix, candidates[i])):
                if position not in taken and len(state.runners_up) < self.settings.combine:
                    taken.add(position)
                    state.runners_up.append((position, piece))
            state.go_to(chosen, float(losses[order[0]]))
        if self.settings.greedy and state.stalled >= self.settings.patience:  # a local minimum
            state.stalled, state.runners_up, state.trend = 0, [], None
            state.go_to(state.task.start, math.inf)

    def _prompt(self, suffix: Suffix) -> str:
        return self.base_prompt + self.vocabulary.text(suffix)

    def _tokens(self, index: int, suffix: Suffix) -> list[int]:
        ids = self.vocabulary.token_ids[index]
        return self._heads[index] + [ids[piece] for piece in suffix]


def _equalised(embeddings: Tensor) -> Tensor:
    """Centred, and all of one length: a gradient favours long embeddings, where it predicts worst."""
    centred = embeddings - embeddings.mean(0)
    lengths = centred.norm(dim=1, keepdim=True)
    return centred.mul_(lengths.mean() / lengths.clamp(min=1e-6))


def _for_tasks(term: Term, owners: list[int]) -> Reducer:
    tasks = torch.tensor(owners)
    return lambda logits, members: term.loss(logits, tasks[members])


def _apply(suffix: Suffix, edits: Sequence[Edit]) -> Suffix:
    changes = dict(edits)
    return tuple(changes.get(position, piece) for position, piece in enumerate(suffix))


def _edits(old: Suffix, new: Suffix) -> list[Edit]:
    return [(position, b) for position, (a, b) in enumerate(zip(old, new, strict=True)) if a != b]
