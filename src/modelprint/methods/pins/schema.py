"""The contents of a language model's pin.

A *gap* is the standard deviation, over the pin's likeliest tokens, of the difference in log-probability.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from modelprint.core.sameness import PinnedModel
from modelprint.store.schema import (
    MAX_ITEMS,
    Rule,
    Schema,
    Share,
)
from modelprint.targets.observations import LogProbability, Text

RULE = "pins/1"
Way = Literal["raw", "message"]  # a prompt travels as plain text, or as a user's message
Shows = Literal["top-k", "greedy", "samples"]
Gap = Annotated[float, Field(ge=0, le=1e3)]


class Prompt(Schema):
    """With the reference's answer."""

    way: Way
    text: Text
    tokens: int | None = None  # that the model gets, with any template
    top: list[tuple[str, LogProbability]] = Field(default_factory=list, max_length=100)  # likeliest first
    in_8_bits: list[float] = Field(default_factory=list, max_length=100)  # what a copy adds to each of those
    replies: list[str] = Field(default_factory=list, max_length=1000)  # where only text was seen


class Reference(Schema):
    """What holds for all the prompts of one way."""

    shows: Shows
    greeting: Prompt  # public: the preflight's, which also tells samples from likeliest tokens
    system: str | None = None
    # Between honest answers: the reference and its 16-bit copy, or two replies of the endpoint.
    noise: list[Gap] = Field(default_factory=list, max_length=MAX_ITEMS)
    agreed_for: list[int | None] = Field(default_factory=list, max_length=MAX_ITEMS)  # characters; None: all
    logit_step: Gap = 0  # to which bf16 would round the logits
    copies: dict[Literal["8-bit", "4-bit"], Gap] = Field(default_factory=dict)  # their median gaps


class PinRule(Rule):
    name: str = RULE
    beta: float = Field(default=0.01, gt=0, lt=0.5)
    mixed_share: Share = 0.1  # of requests: `same` rules out that so many go to another model
    least_failures: int = Field(default=6, ge=1)  # before the check may end for them
    failure_share: Share = 0.5

    # With log-probabilities. The allowance is a gap that honest answers seldom exceed by much.
    compared: int = Field(default=10, ge=3)  # tokens
    allowance_quantile: Share = 0.75
    allowance_margin: float = Field(default=1.25, ge=1)
    least_allowance: float = Field(default=0.012, gt=0)
    past_allowance: Share = 0.3  # the chance of that, for an honest answer
    heavy_from: float = Field(default=2.5, gt=1)  # allowances
    heavy_chance: Share = 0.01
    wild_from: float = Field(default=4.0, gt=1)
    least_wild: float = Field(default=0.2, gt=0)
    wild_chance: Share = 3e-4

    # With the likeliest token alone.
    tie_freedom: float = Field(default=8.0, gt=2)  # of the t distribution of an honest margin's error
    least_margin: float = Field(default=3.0, gt=0)  # in its scales
    flip_chance: Share = 0.002
    wild_flip_chance: Share = 6e-4

    # With replies of several tokens.
    reply_tokens: int = Field(default=12, ge=2, le=100)
    opening: int = Field(default=12, ge=1)  # characters
    differ_chance: Share = 0.1
    opening_chance: Share = 0.012

    # With samples.
    samples: tuple[int, ...] = Field(default=(10, 28), min_length=1, max_length=9)  # of each prompt, in turn
    coarsest_effect: float = Field(default=0.75, gt=0)  # Cohen's w, that `same` must rule out
    tail_doubt: Share = 0.1


class Pin(PinnedModel):
    ITEMS, LABEL = "prompts", "way"

    kind: Literal["sameness"] = "sameness"
    rule: PinRule = PinRule()
    served: dict[str, str] = Field(default_factory=dict)  # what that said of itself
    references: dict[Way, Reference] = Field(min_length=1)  # the first is the one to check
    prompts: list[Prompt] = Field(max_length=MAX_ITEMS, repr=False)  # nearest ties first

    @model_validator(mode="after")
    def _is_answered(self) -> Self:
        for prompt in self.prompts:
            reference = self.references.get(prompt.way)
            if not reference or not (len(prompt.top) > 2 if reference.shows == "top-k" else prompt.replies):
                raise ValueError("every prompt needs the reference's answer")
        return self


class Conditions(Schema):
    beta: float = Field(gt=0, lt=0.5)
    way: Way
    shows: Shows  # what the check reads
    has_raw_route: bool = False  # to tell a changed template from changed weights
    notes: tuple[str, ...] = ()
