"""The contents of a lineage fingerprint."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from modelprint.neurons.evidence import WeightRule
from modelprint.neurons.sketch import Sketch
from modelprint.search.settings import SearchSettings
from modelprint.store.schema import (
    MAX_ITEMS,
    Document,
    Files,
    Manifest,
    Method,
    ModelIdentity,
    Rule,
    Schema,
    Share,
)
from modelprint.targets.observations import Probe, PromptMode, Response, Text, Word

MAX_PROBES = MAX_ITEMS
MAX_CONTROLS = 200
RULE = "probes/3"


class Recipe(Schema):
    """How probes are made. `Recipe()` is the default method, and `Recipe.paper()` LLMPrint."""

    ONLY_FOR: ClassVar[dict[str, Method]] = {
        **dict.fromkeys(("screening", "decoy_weight", "decoy_floor"), "default"),
        **dict.fromkeys(("placeholder", "pairs", "margin_weight", "robustness_weight"), "paper"),
    }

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


class ProbeRule(Rule):
    """Every constant that the test reads. A new one needs a default that leaves stored files as they were."""

    name: str = RULE
    z: float = Field(default=1.64, ge=0)  # LLMPrint's τ = μ + zσ
    probability_floor: float = Field(default=0.005, gt=0)  # about the least that a top-20 list shows

    # Least spreads that the null may have, as shares of the gap between the controls and the base.
    model_spread: float = Field(default=0.04, gt=0)
    probe_spread: float = Field(default=0.2, gt=0)
    sibling_spread: float = Field(default=0.15, gt=0)
    # And in units of the score: however small the gap, a mere unigram bias can add thrice this.
    bias_spread: float = Field(default=0.15, ge=0)
    chat_share: Share = 0.25  # of the gap: the least that is put down to habits that chat models share

    # (share of the probes, share of alpha) at each analysis but the last.
    interim_analyses: tuple[tuple[Share, Share], ...] = ((0.25, 0.05), (0.5, 0.1))
    least_analysed: int = Field(default=10, ge=1)  # probes in an interim analysis
    least_answered: Share = 0.5
    futile_p_value: Share = 0.3  # above it, halfway through, the test gives up
    # A p-value below this clears nobody. The null for chat is raised, so its centre is the limit.
    suggestive_p_value: Share = 0.05
    suggestive_chat_p_value: Share = 0.5

    weights: WeightRule = WeightRule()
    weights_share: float = Field(default=0.02, gt=0, lt=1)  # of alpha, where a suspect's weights are read

    # The controls within a check.
    probes_per_positive: int = Field(default=3, ge=1)
    least_positives: int = Field(default=8, ge=1, le=1000)  # before a suspect is cleared
    control_samples: int = Field(default=4, ge=1)
    positive_chance: Share = 0.1  # of its word, at which a positive control passes
    positive_share: Share = (
        0.6  # of the positive controls, or of the known models' score on the sanity prompts
    )
    distinct_share: Share = 0.4  # of the probes: how many different answers they must get
    first_repeats: int = Field(default=10, ge=0)  # with the first probes; fewer go with the later ones
    later_repeats: int = Field(default=2, ge=0)
    repeat_distance: Share = 0.3  # between two lists; batching and half precision stay far below it
    greedy_changes: Share = 0.25  # of repeats, as noise can turn a near tie
    respelt_probes: int = Field(default=8, ge=2)
    respelling_share: float = Field(
        default=0.5, gt=0, le=1
    )  # of alpha: for those, and again for all the probes

    @classmethod
    def of(cls, mode: PromptMode, **changes: object) -> Self:
        """Respelt probes take some of a chat check's queries."""
        return cls.model_validate(({"first_repeats": 8} if mode == "chat" else {}) | changes)


class Reference(Schema):
    """A known model's responses: to the probes, then to the sanity prompts."""

    model: ModelIdentity
    responses: list[Response]


class Control(Reference):
    run: int = Field(ge=0)  # controls that come from one training run share this number


class Parent(Reference):
    sibling: list[Response]  # the parent's, given the base's unigram bias


class Dropped(Schema):
    name: str
    reason: str


class LineageFingerprint(Manifest):
    ITEMS = "probes"

    kind: Literal["lineage"] = "lineage"
    prompt_mode: PromptMode = "raw"
    recipe: Recipe
    rule: ProbeRule
    probes: list[Probe] = Field(max_length=MAX_PROBES, repr=False)
    sanity_prompts: list[Probe] = Field(min_length=1, max_length=100, repr=False)
    base: Reference = Field(repr=False)
    quantised: list[Response] = Field(repr=False)  # the base's, with its weights rounded to 4 bits
    parent: Parent | None = Field(default=None, repr=False)
    controls: list[Control] = Field(min_length=2, max_length=MAX_CONTROLS, repr=False)
    decoys: list[ModelIdentity]
    dropped: list[Dropped]
    sketch: Sketch | None = Field(default=None, repr=False)  # of the base's weights

    @property
    def questions(self) -> list[Probe]:
        """All that a suspect is asked, in the order of every list of responses."""
        return self.probes + self.sanity_prompts

    @property
    def runs(self) -> int:
        return len({control.run for control in self.controls})

    @property
    def size(self) -> int:
        return len(self.probes)

    @property
    def subject(self) -> ModelIdentity:
        return self.base.model

    @property
    def method(self) -> Method:
        return self.recipe.method

    def items(self) -> list[tuple[str, object]]:
        document = self.document()
        parent = [document["parent"][name] for name in ("responses", "sibling") if document["parent"]]
        controls = [control["responses"] for control in document["controls"]]
        lists = [document["base"]["responses"], document["quantised"], *parent, *controls]
        return [
            ("probe", [probe, [responses[index] for responses in lists]])
            for index, probe in enumerate(document["probes"])
        ]

    @classmethod
    def cut(cls, document: Document, indices: Sequence[int]) -> Document:
        def chosen(responses: list[object]) -> list[object]:
            return [responses[index] for index in indices] + responses[len(document["probes"]) :]

        def narrowed(known: Document) -> Document:
            return known | {name: chosen(known[name]) for name in ("responses", "sibling") if name in known}

        return document | {
            "probes": [document["probes"][index] for index in indices],
            "base": narrowed(document["base"]),
            "quantised": chosen(document["quantised"]),
            "parent": document["parent"] and narrowed(document["parent"]),
            "controls": [narrowed(control) for control in document["controls"]],
        }

    @classmethod
    def fields_of(cls, document: Document, files: Sequence[Files]) -> Document:
        if document["version"] > 1:
            return document
        fields = {"sanity_prompts" if name == "canaries" else name: one for name, one in document.items()}
        return fields | {
            "rule": ProbeRule.of(document["prompt_mode"], **document["rule"] | {"name": "probes/1"})
        }

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.probes and not self.excerpt:
            raise ValueError("there are no probes")
        known = [self.base, *self.controls, *filter(None, [self.parent])]
        lists = [
            self.quantised,
            *(one.responses for one in known),
            *([self.parent.sibling] if self.parent else []),
        ]
        if set(map(len, lists)) != {len(self.questions)}:
            raise ValueError("every model needs one response to each probe and sanity prompt")
        if self.runs < 2:
            raise ValueError("the controls must come from at least two training runs")
        return self
