"""The contents of an integrity fingerprint."""

import hashlib
import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic_core import PydanticCustomError

from modelprint.media.spec import InputSpec
from modelprint.methods.twins.exact.schema import Exactness, ExactRule, Reading
from modelprint.methods.twins.spoken.schema import SpokenRule
from modelprint.store.schema import Document, Files, Manifest, Method, ModelIdentity, Rule, Schema, Share

MAX_PAIRS = 2000
RULE = "twins/3"

# exact: agrees to within a measured gap on the intact encoder, and on no other.
# blend: two clips, whose blend crosses boundaries between transcripts.
# The other kinds are loose, and serve where only labels can be seen and no new twins can be made.
# sensitive: agrees only on the intact encoder, or one like it, behind the expected input path.
# weight-robust: agrees under light tampering, but not behind another path. Only format 1 has them.
# preprocessing-robust: agrees behind other paths, but not on another encoder.
Kind = Literal["exact", "blend", "sensitive", "weight-robust", "preprocessing-robust"]
LOOSE_KINDS: tuple[Kind, ...] = ("sensitive", "weight-robust", "preprocessing-robust")
_FORMAT_1_NAMES = {
    "weight-proof": "weight-robust",
    "path-proof": "preprocessing-robust",
    "slip": "intact_disagreement",
    "leak": "tampered_agreement",
}
Output = Literal["labels", "scores"]
SWAP, PRUNING, NOISE = (
    "a swapped encoder",
    "20% pruning",
    "weight changes of 3%",
)  # loose pairs may cover these


def _known_step(step: str) -> str:
    known = r"jpeg:([1-9]\d?|100)|resize:[1-9]\d{1,3}(:(bilinear|bicubic|lanczos))?|resample:[1-9]\d{3,4}"
    if not re.fullmatch(known, step, re.ASCII):
        raise PydanticCustomError(
            "path_step",
            "{step} is not a step; use jpeg:QUALITY (1 to 100), resize:PIXELS (10 to 9999, then "
            ":bilinear, :bicubic or :lanczos if you know it) or resample:HERTZ (1000 to 99999)",
            {"step": repr(step[:40])},
        )
    return step


PathStep = Annotated[str, AfterValidator(_known_step)]


class TwinRecipe(Schema):
    """How pairs are made. `TwinRecipe()` is the default method, and `TwinRecipe.paper()` the paper's."""

    ONLY_FOR: ClassVar[dict[str, Method]] = {
        "importance": "paper",
        "similarity_band": "paper",
        "exact_pairs": "default",
    }

    method: Method = "default"
    exact_pairs: int = Field(default=6, ge=0, le=100)  # pictures come in every usual normalisation
    # Sensitive pairs, to which the other loose kinds are in proportion. None: as suits the modality.
    pairs: int | None = Field(default=None, ge=3, le=MAX_PAIRS // 3)
    steps: int | None = Field(default=None, ge=1)
    epsilon: float | None = Field(default=None, gt=0, le=1)  # None: 16/255 for images, 0.02 for speech
    learning_rate: float | None = Field(default=None, gt=0)  # None: in proportion to epsilon
    batch: int | None = Field(default=None, ge=1)  # None: as memory allows
    input_path: tuple[PathStep, ...] = ()  # what the application does before the encoder's preprocessing

    # The paper's method.
    importance: bool = True
    similarity_band: tuple[Share, Share] = (0.8, 0.999)

    @classmethod
    def paper(cls) -> Self:
        return cls(method="paper", exact_pairs=0, pairs=53, steps=1000, learning_rate=1e-3)


class Pair(Schema):
    kind: Kind
    files: tuple[bytes, bytes] = Field(exclude=True, repr=False)  # stored beside the manifest
    exact: Exactness | None = None

    @property
    def key(self) -> str:
        """The same in any window or excerpt."""
        return hashlib.sha256(b"".join(self.files)).hexdigest()[:16]

    @property
    def is_loose(self) -> bool:
        return self.kind in LOOSE_KINDS

    @property
    def label(self) -> str:
        """Its public place in the committed order."""
        return self.exact.label if self.exact else self.kind


class Rates(Schema):
    """How one kind of pair behaves, for one kind of output."""

    tolerance: float = Field(ge=0)  # scores agree within this share of the distance between unrelated inputs
    intact_disagreement: float = Field(gt=0, lt=1)  # the rate where such pairs should agree
    tampered_agreement: Share  # the rate beyond chance where they should not


class TwinRule(Rule):
    """Every constant that the test reads. A new one needs a default that leaves stored files as they were."""

    name: str = RULE
    beta: float = Field(default=0.01, gt=0, lt=0.5)
    exact: ExactRule = ExactRule()
    spoken: SpokenRule = SpokenRule()

    # The rest are for loose pairs.
    least_pairs: int = Field(default=3, ge=2)  # scores have no scale until there are unrelated answers
    round_pairs: int = Field(default=2, ge=1)  # shuffled together, so that twins need not follow each other
    papers_round_pairs: int = Field(default=4, ge=1)
    references: int = Field(default=24, ge=1)  # pairs that chance agreement is measured on
    give_up: Share = 0.05  # evidence this low makes a kind of pair not worth more queries
    least_failures: int = Field(default=6, ge=1)  # before the check may end for them
    failure_share: Share = 0.6

    # The alternatives that the evidence bets on. They set the power; no error rate rests on them.
    unrelated_disagreement: Share = 0.8
    nearest_share: Share = 0.9  # of agreeing twins, those that are each other's nearest
    usual_disagreement_share: Share = 1 / 3  # a label's rate is a bound, and most heads stay well below it
    usual_break: Share = 0.5  # most tamperings break more pairs than the stored rate allows for

    # When two answers agree.
    word_error_limit: Share = 0.2  # the paper's
    scale_answers: int = Field(default=16, ge=2)  # that set the scale of scores
    scale_doubt: float = Field(default=2.0, ge=0)  # over their number
    score_freedom: int = Field(default=4, ge=1)  # the degrees that the stored rates assume: a top-5 list's
    least_score_steps: float = Field(default=100.0, gt=0)  # of its rounding, for a probability to be read
    least_confidence_steps: float = Field(default=10.0, gt=0)  # the same, where there is only one
    least_scale_steps: float = Field(default=30.0, gt=0)  # between unrelated answers, for other numbers
    most_ranked_classes: int = Field(default=20, ge=2)  # a longer list of integers is a vector

    # The controls within a check.
    least_copies: int = Field(default=3, ge=2)  # near copies that must get their file's answer
    unsteady_share: Share = 0.1  # of them may not, as noise can turn a label
    evidence_without_a_label: Share = 0.5  # the share of its logarithm that must not rest on any one label

    def is_failing(self, failed: int, asked: int) -> bool:
        return failed >= self.least_failures and failed > self.failure_share * asked

    def break_rate(self, rates: Rates) -> float:
        """How often such pairs are expected to disagree where they should."""
        return self.unrelated_disagreement * max(1 - rates.tampered_agreement, self.usual_break)

    @classmethod
    def of(cls, method: Method, **changes: object) -> Self:
        return cls.model_validate(({"alpha": 0.05, "beta": 0.05} if method == "paper" else {}) | changes)


class IntegrityFingerprint(Manifest):
    ITEMS = "pairs"

    kind: Literal["integrity"] = "integrity"
    rule: TwinRule
    encoder: ModelIdentity
    input: InputSpec
    recipe: TwinRecipe
    pairs: list[Pair] = Field(max_length=MAX_PAIRS, repr=False)
    rates: dict[Output, dict[Kind, Rates]]
    covered: dict[Output, list[str]]  # the tamperings for which the miss rate is bounded
    sharpened_on: str | None = None
    reading: Reading | None = None  # if there are exact pairs

    def count(self, kind: Kind) -> int:
        return sum(pair.kind == kind for pair in self.pairs)

    @property
    def has_blends(self) -> bool:
        """An excerpt may hold none of them."""
        return self.input.modality == "speech" and self.recipe.exact_pairs > 0

    @property
    def size(self) -> int:
        return len(self.pairs)

    @property
    def subject(self) -> ModelIdentity:
        return self.encoder

    @property
    def method(self) -> Method:
        return self.recipe.method

    @property
    def files(self) -> list[Files]:
        return [pair.files for pair in self.pairs]

    def items(self) -> list[tuple[str, object]]:
        def item(stored: Document, pair: Pair) -> tuple[str, object]:
            hashes = [hashlib.sha256(file).hexdigest() for file in pair.files]
            return (pair.label, [hashes, stored["exact"]]) if pair.exact else (stored["kind"], hashes)

        return list(map(item, self.document()["pairs"], self.pairs))

    @classmethod
    def cut(cls, document: Document, indices: Sequence[int]) -> Document:
        return document | {"pairs": [document["pairs"][index] for index in indices]}

    @classmethod
    def member_names(cls, document: Document) -> list[tuple[str, ...]]:
        suffix, count = InputSpec.model_validate(document["input"]).suffix, len(document["pairs"])
        if count > MAX_PAIRS:
            raise ValueError(f"it is over the limit of {MAX_PAIRS:,} pairs")
        return [tuple(f"pairs/{index:04}{side}{suffix}" for side in "ab") for index in range(count)]

    @classmethod
    def fields_of(cls, document: Document, files: Sequence[Files]) -> Document:
        pairs = [
            pair | {"kind": todays_name(pair["kind"]), "files": own}
            for pair, own in zip(document["pairs"], files, strict=True)
        ]
        if document["version"] > 1:
            return document | {"pairs": pairs}
        rule = TwinRule.of(document["recipe"]["method"], name="twins/1")
        recipe = document["recipe"] | {"exact_pairs": 0}
        return document | {
            "pairs": pairs,
            "rates": _renamed(document["rates"]),
            "rule": rule,
            "recipe": recipe,
        }

    @model_validator(mode="after")
    def _is_calibrated(self) -> Self:
        if not self.pairs and not self.excerpt:
            raise ValueError("there are no pairs")
        if any((pair.kind == "exact") != bool(pair.exact and self.reading) for pair in self.pairs):
            raise ValueError("exact pairs, and no others, need their gaps and the encoder's reading")
        kinds = {pair.kind for pair in self.pairs if pair.is_loose}
        kinds |= {"sensitive"} if kinds or not (self.reading or self.has_blends) else set()
        for output in ("labels", "scores"):
            if output not in self.covered or not kinds <= self.rates.get(output, {}).keys():
                raise ValueError("every kind of pair needs its rates")
        return self


def todays_name(stored: str) -> str:
    return _FORMAT_1_NAMES.get(stored, stored)


def _renamed(value: Any) -> Any:
    return (
        {todays_name(key): _renamed(one) for key, one in value.items()} if isinstance(value, dict) else value
    )
