"""What a comparison of neurons measured, and the verdict that follows. A record holds it, and replays it."""

import math
from functools import cached_property
from statistics import median
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from modelprint.neurons.sketch import MOST_BLOCKS
from modelprint.stats.binomial import below
from modelprint.store.schema import Schema, Share

Verdict = Literal["derived", "not-detected", "inconclusive"]


class WeightRule(Schema):
    """The constants that turn the evidence into a verdict."""

    # Of alpha. Relatives reach p-values so small that the exact test need not accuse one model in a hundred.
    order_share: float = Field(default=1e-4, gt=0, lt=1)
    # Independent models share some neurons. The search assumes that no layer shares more than this.
    common_neurons: float = Field(default=0.2, gt=0, lt=1)
    least_similarity: Share = 0.35  # below it, a common order may come from a common initialisation alone
    least_agreement: Share = 0.05  # of the anchors' geometry, for the search to count as working
    trained_structure: float = Field(default=1.3, gt=1)


class LayerMatch(Schema):
    layer: int = Field(ge=0)  # the suspect's
    base_layer: int = Field(ge=0)
    found: int = Field(ge=0)  # of the base layer's sampled neurons
    sampled: int = Field(ge=1, le=64)
    similarity: Share  # the median cosine of those that were found
    is_in_order: bool  # they lie in the base's own places

    @property
    def share(self) -> float:
        return min(1.0, self.found / self.sampled)


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str
    p_value: float
    test: Literal["order", "search"]

    @property
    def guarantee(self) -> Literal["exact", "modelled"]:
        return "exact" if self.test == "order" else "modelled"


class Evidence(Schema):
    base_layers: int = Field(ge=1, le=1 << 16)
    layers: int = Field(ge=1, le=1 << 16)
    ranks: list[Annotated[list[int], Field(max_length=64)]] = Field(max_length=MOST_BLOCKS, repr=False)
    order_similarity: float  # of the neurons in equal places, in the block where that is greatest
    searched: list[LayerMatch] = Field(max_length=16, repr=False)  # layers that were chosen beforehand
    candidates: int = Field(ge=1)  # of which each of those is the best
    matches: list[LayerMatch] = Field(max_length=1 << 16)  # the layer map
    is_complete: bool  # whether every layer was looked at
    agreement: float | None  # the correlation of the anchors' inner products in the two models
    structure: float  # the lesser of the two models'
    needs_anchors: bool  # both are language models, which a rotation could disguise

    @cached_property
    def order_p_value(self) -> float:
        from modelprint.stats.ranks import order_p_value

        return order_p_value(self.ranks)

    def search_p_value(self, rule: WeightRule) -> float:
        """Fisher's method over the searched layers. Copies of one layer count once."""
        best: dict[int, float] = {}
        for match in self.searched:
            chance = below(match.sampled - match.found + 1, match.sampled, 1 - rule.common_neurons)
            best[match.base_layer] = min(best.get(match.base_layer, 1), self.candidates * max(chance, 1e-60))
        surprise = -sum(map(math.log, best.values()))
        terms = (surprise**n / math.factorial(n) for n in range(max(1, len(self.searched))))
        return min(1.0, max(1e-300, math.exp(-surprise) * math.fsum(terms)))

    @property
    def present(self) -> float:
        """The share of the base's neurons that was found."""
        shares = {one.base_layer: one.share for one in sorted(self.matches, key=lambda one: one.share)}
        return sum(shares.values()) / self.base_layers

    @property
    def distance(self) -> float | None:
        """How far those neurons have moved, as a share of their length."""
        return math.sqrt(1 - median(one.similarity for one in self.matches) ** 2) if self.matches else None

    def judge(self, rule: WeightRule, alpha: float) -> Judgement:
        exact = min(1.0, self.order_p_value / rule.order_share)
        modelled = min(1.0, self.search_p_value(rule) / (1 - rule.order_share))
        if exact <= alpha and self.order_similarity >= rule.least_similarity:
            reason = "The suspect has the base's neurons, in the base's order."
            return Judgement("derived", reason, exact, "order")
        if modelled <= alpha:
            reason = "The suspect has the base's neurons, in other places."
            return Judgement("derived", reason, modelled, "search")
        if exact <= alpha:
            reason = (
                "The neurons keep only a trace of a common order. Two runs from one random initialisation "
                "leave that, and so does very long training of a copy. Ask for the suspect's earlier "
                "checkpoints."
            )
            return Judgement("inconclusive", reason, exact, "order")
        is_blind = self.agreement is None or self.agreement < rule.least_agreement
        if self.needs_anchors and is_blind and self.structure >= rule.trained_structure:
            reason = (
                "No neuron was found, but the two models' embeddings do not agree on any words, so a rotated "
                "copy would have been missed. Put each model's own tokenizer beside its weights."
            )
            return Judgement("inconclusive", reason, modelled, "search")
        reason = "The suspect has no more of the base's neurons than unrelated models have."
        return Judgement("not-detected", reason, modelled, "search")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if any(not 1 <= rank <= len(ranks) - at for ranks in self.ranks for at, rank in enumerate(ranks)):
            raise ValueError("a rank is out of its range")
        inside = (one.layer < self.layers and one.base_layer < self.base_layers for one in self.matches)
        if not all(inside):
            raise ValueError("a match is of a layer that the model lacks")
        return self
