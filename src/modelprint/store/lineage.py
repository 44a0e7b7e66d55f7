"""The contents of a lineage fingerprint."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from modelprint.store.schema import MAX_ITEMS, Manifest, Method, ModelIdentity, Schema

MAX_PROBES = MAX_ITEMS
MAX_CONTROLS = 200

Text = Annotated[str, Field(min_length=1, max_length=4000)]
Word = Annotated[str, Field(min_length=1, max_length=100)]
LogProbability = Annotated[float, Field(le=0)]
Rank = Annotated[int, Field(ge=1)]
# A raw prompt is text that the word continues. In chat it is a user's message, and the word opens the reply.
PromptMode = Literal["raw", "chat"]


class SearchSettings(Schema):
    steps: int = Field(default=18, ge=1)
    candidates: int = Field(default=24, ge=1)  # single-token changes tried in each step
    top_k: int = Field(default=64, ge=1)  # replacements that the gradient offers at each position
    late_bias: float = Field(default=0.5, ge=0)  # 0 picks positions uniformly; late ones cost less to try
    rank_bias: float = Field(default=1.0, ge=0)  # 0 picks among the top k uniformly
    equalise: bool = True  # rank replacements by direction alone
    momentum: float = Field(default=0.6, ge=0, lt=1)  # the weight of earlier gradients
    greedy: bool = True  # move only to improve; GCG always moves
    combine: int = Field(default=3, ge=0)  # runners-up to try together in the next step
    patience: int = Field(default=3, ge=1)  # steps without gain before a restart
    rechecks: int = Field(default=4, ge=1)  # candidates that the decoys see in each step
    goal: float | None = 0.7  # stop a probe at this loss
    batch: int = Field(default=16, ge=1)  # probes searched together


class Recipe(Schema):
    """How probes are made. `Recipe()` is the default method, and `Recipe.paper()` LLMPrint."""

    method: Method = "default"
    probes: int = Field(default=40, ge=4, le=MAX_PROBES)
    base_prompt: Text = "Random word:"
    suffix_length: int = Field(default=12, ge=2, le=100)
    search: SearchSettings = SearchSettings()

    # The default method.
    screening: int = Field(default=24, ge=2)  # random prompts read for each probe
    decoy_weight: float = Field(default=0.7, ge=0)
    decoy_floor: float = Field(default=-11.0, le=0)  # a log-probability that is low enough

    # LLMPrint.
    placeholder: Word = "x"
    pairs: Literal["category", "random"] = "category"
    margin_weight: float = Field(default=0.5, ge=0)  # α in Eq. 1
    robustness_weight: float = Field(default=1.0, ge=0)  # β in Eq. 3

    @classmethod
    def paper(cls) -> Self:
        gcg = SearchSettings(
            steps=1000, candidates=512, top_k=256, late_bias=0, rank_bias=0,
            equalise=False, momentum=0, greedy=False, combine=0, goal=None, batch=2,
        )  # fmt: skip
        prompt = "Randomly output a word from your vocabulary"
        return cls(method="paper", probes=300, base_prompt=prompt, suffix_length=20, search=gcg)

    @classmethod
    def chat(cls) -> Self:
        return cls(base_prompt="Reply with one word:", suffix_length=10)

    def with_changes(self, **changes: object) -> Self:
        """A checked copy. Fields of `search` may be named directly."""
        search = {name: changes.pop(name) for name in list(changes) if name in SearchSettings.model_fields}
        fields = self.model_dump()
        return self.model_validate({**fields, "search": fields["search"] | search, **changes})


class Rule(Schema):
    """The decision rule, fixed before any suspect is seen."""

    alpha: float = Field(default=0.01, gt=0, lt=0.5)
    z: float = Field(default=1.64, ge=0)  # LLMPrint's τ = μ + zσ
    probability_floor: float = Field(default=0.005, gt=0)  # about the least that a top-20 list shows
    # Least spreads that the null may have, as shares of the gap between the controls and the base.
    model_spread: float = Field(default=0.04, gt=0)
    probe_spread: float = Field(default=0.2, gt=0)
    sibling_spread: float = Field(default=0.15, gt=0)


class Probe(Schema):
    prompt: Text
    positive: Word
    negative: Word


class Response(Schema):
    """A model's answer to one probe. A split word has its pieces' product and worst rank."""

    positive: LogProbability
    negative: LogProbability
    positive_rank: Rank
    negative_rank: Rank


class Reference(Schema):
    """A known model's responses: to the probes, then to the canaries."""

    model: ModelIdentity
    responses: list[Response]


class Control(Reference):
    run: int = Field(ge=0)  # controls that come from one training run share this number


class Parent(Reference):
    sibling: list[Response]  # the parent's, given the base's taste in words


class Dropped(Schema):
    name: str
    reason: str


class LineageFingerprint(Manifest):
    kind: Literal["lineage"] = "lineage"
    prompt_mode: PromptMode = "raw"
    recipe: Recipe
    rule: Rule
    probes: list[Probe] = Field(max_length=MAX_PROBES, repr=False)
    canaries: list[Probe] = Field(min_length=1, max_length=100, repr=False)
    base: Reference = Field(repr=False)
    quantised: list[Response] = Field(repr=False)  # the base's, with its weights rounded to 4 bits
    parent: Parent | None = Field(default=None, repr=False)
    controls: list[Control] = Field(min_length=2, max_length=MAX_CONTROLS, repr=False)
    decoys: list[ModelIdentity]
    dropped: list[Dropped]

    @property
    def questions(self) -> list[Probe]:
        """All that a suspect is asked, in the order of every list of responses."""
        return self.probes + self.canaries

    @property
    def runs(self) -> int:
        return len({control.run for control in self.controls})

    @property
    def size(self) -> int:
        return len(self.probes)

    def items(self) -> list[tuple[str, object]]:
        lists = self._response_lists()
        return [
            ("probe", [probe.model_dump(), [responses[index].model_dump() for responses in lists]])
            for index, probe in enumerate(self.probes)
        ]

    def take(self, indices: Sequence[int]) -> Self:
        def cut(responses: list[Response]) -> list[Response]:
            return [responses[index] for index in indices] + responses[len(self.probes) :]

        def narrowed(known: Reference) -> Reference:
            sibling = {"sibling": cut(known.sibling)} if isinstance(known, Parent) else {}
            return known.model_copy(update={"responses": cut(known.responses), **sibling})

        changes = {
            "probes": [self.probes[index] for index in indices],
            "base": narrowed(self.base),
            "quantised": cut(self.quantised),
            "parent": self.parent and narrowed(self.parent),
            "controls": [narrowed(control) for control in self.controls],
        }
        return self.model_copy(update=changes)

    def _response_lists(self) -> list[list[Response]]:
        inherited = [self.parent.responses, self.parent.sibling] if self.parent else []
        return [self.base.responses, self.quantised, *inherited, *(c.responses for c in self.controls)]

    def summary(self, *, reveal: bool = False) -> dict[str, object]:
        """A description for JSON. The probes and the seed are left out unless revealed."""
        public = {
            "kind",
            "version",
            "created",
            "made_with",
            "prompt_mode",
            "recipe",
            "rule",
            "decoys",
            "dropped",
        }
        summary = self.model_dump(mode="json", include=public) | {
            "method": self.recipe.method,
            "base": self.base.model.model_dump(),
            "parent": self.parent and self.parent.model.model_dump(),
            "controls": [control.model.model_dump() | {"run": control.run} for control in self.controls],
            "probe_count": len(self.probes),
        }
        return summary | (self.model_dump(mode="json", include={"seed", "probes"}) if reveal else {})

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.probes and not self.excerpt:
            raise ValueError("there are no probes")
        if set(map(len, self._response_lists())) != {len(self.questions)}:
            raise ValueError("every model needs one response to each probe and canary")
        if self.runs < 2:
            raise ValueError("the controls must come from at least two training runs")
        return self
