"""Pin a model from its weights, with what its 16-, 8- and 4-bit copies would answer."""

import random
from collections.abc import Sequence
from statistics import median

import torch
from torch import Tensor

from modelprint.errors import ModelprintError
from modelprint.methods.pins import answers, prompts
from modelprint.methods.pins.choosing import KEPT, SCREENED, greeting_among, nearest_ties
from modelprint.methods.pins.local import as_top, likeliest, tokenised
from modelprint.methods.pins.schema import Pin, PinRule, Prompt, Reference, Way
from modelprint.methods.pins.yardstick import Yardstick
from modelprint.models.copies import Copy, running_as
from modelprint.models.language import LanguageModel
from modelprint.models.loading import StoredModel, resolve
from modelprint.models.options import LoadOptions, ModelLike
from modelprint.progress import Advance, Reporter

# It takes the place of a template's default one, which engines differ in.
SYSTEM = "Be brief."
FOR_NOISE, FOR_SIZE = 96, 32  # prompts
CHUNK = 160


def pin_weights(model: ModelLike, rule: PinRule, seed: int, options: LoadOptions, reporter: Reporter) -> Pin:
    source, references, kept = resolve(model, options), {}, list[Prompt]()
    is_quantised = isinstance(source, StoredModel) and source.is_quantised
    with source.open(exact=True) as opened:
        ways = _ways(opened, reporter)
        with reporter.stage(
            "Finding near ties", len(ways) * (SCREENED + FOR_NOISE + KEPT + FOR_SIZE)
        ) as advance:
            for way, system in ways.items():
                pinner = _Pinner(opened, way, system, rule, random.Random(f"{seed} {way}"), advance)
                references[way], own = pinner.run("quantised engine" if is_quantised else "16-bit")
                kept += own
    return Pin(seed=seed, rule=rule, model=source.identity, references=references, prompts=kept)


def _ways(model: LanguageModel, reporter: Reporter) -> dict[Way, str | None]:
    """Each with its system prompt. Raw text comes first, as no template can come between."""
    if "strftime_now" in str(template := model.tokenizer.chat_template):
        reporter.note("Its chat template changes with the date, so this pin needs a completions route.")
    elif template:
        for system in (SYSTEM, None):
            try:
                tokenised(model, "message", ["Hello."], system)
            except ModelprintError:
                continue
            return {"raw": None, "message": system}
    return {"raw": None}


class _Pinner:
    def __init__(
        self,
        model: LanguageModel,
        way: Way,
        system: str | None,
        rule: PinRule,
        rng: random.Random,
        advance: Advance,
    ) -> None:
        self.model, self.way, self.system, self.rule, self.advance = model, way, system, rule, advance
        self.head = model.network.get_output_embeddings()
        self.texts = prompts.draw(way, SCREENED, rng)
        self.sequences = tokenised(model, way, self.texts, system)

    def run(self, honest: Copy) -> tuple[Reference, list[Prompt]]:
        self.tokens, self.values = self._screen()
        screened = [one for one in map(self._prompt, range(SCREENED)) if one]
        if len(screened) < FOR_NOISE:
            raise ModelprintError(
                f"{self.model.name} gives no usable next tokens; check its weights and tokenizer"
            )
        greeting = screened.pop(greeting_among(screened))
        reference = Reference(
            shows="top-k", greeting=greeting, system=self.system, logit_step=self._logit_step(),
            noise=self._gaps(self._shifts(honest, screened[:FOR_NOISE])),
        )  # fmt: skip
        chosen = [screened[index] for index in nearest_ties(screened, Yardstick(reference, self.rule), KEPT)]
        in_8_bits = self._shifts("8-bit", chosen)
        copies = {"8-bit": in_8_bits, "4-bit": self._shifts("4-bit", chosen[:FOR_SIZE])}
        sizes = {name: median(self._gaps(shifts)) for name, shifts in copies.items()}
        # Weights that are in 8 bits already have no such copy.
        if honest == "16-bit":
            chosen = [
                one.model_copy(update={"in_8_bits": own}) for one, own in zip(chosen, in_8_bits, strict=True)
            ]
        return reference.model_copy(update={"copies": sizes}), chosen

    def _screen(self) -> tuple[Tensor, Tensor]:
        parts = []
        with running_as("exact", self.model.network):
            for start in range(0, SCREENED, CHUNK):
                parts.append(likeliest(self.model, self.sequences[start : start + CHUNK]))
                self.advance(CHUNK)
        return torch.cat([tokens for tokens, _ in parts]), torch.cat([values for _, values in parts])

    def _prompt(self, index: int) -> Prompt | None:
        """None if its likeliest token is one that servers spell in their own ways."""
        if not self.values[index].isfinite().all():
            return None
        whole = as_top(self.model, self.tokens[index], self.values[index])
        if len(top := answers.distinct(whole)) < answers.LEAST_TOKENS or top[:2] != whole[:2]:
            return None
        return Prompt(way=self.way, text=self.texts[index], tokens=len(self.sequences[index]), top=top)

    def _shifts(self, copy: Copy, chosen: Sequence[Prompt]) -> list[list[float]]:
        """What the copy adds to the log-probabilities that are compared."""
        indices = [self.texts.index(prompt.text) for prompt in chosen]
        tokens, sequences = self.tokens[indices], [self.sequences[index] for index in indices]

        def of_the_same_tokens(logits: Tensor, members: Tensor) -> Tensor:
            return logits.log_softmax(1).gather(1, tokens[members].to(logits.device))

        with running_as(copy, self.model.network, self.head):
            shifts = (
                self.model.evaluate(sequences, of_the_same_tokens, share_prefixes=True) - self.values[indices]
            )
        self.advance(len(chosen))
        by_token = (dict(as_top(self.model, *row)) for row in zip(tokens, shifts, strict=True))
        return [
            [own[token] for token, _ in prompt.top[: self.rule.compared]]
            for prompt, own in zip(chosen, by_token, strict=True)
        ]

    def _gaps(self, shifts: list[list[float]]) -> list[float]:
        return [round(answers.gap_of(answers.centred(own)), 5) for own in shifts]

    def _logit_step(self) -> float:
        peaks = self.model.evaluate(self.sequences[:8], lambda logits, _: logits.amax(1).abs())
        return float(2 ** (peaks.median().log2().floor() - 7))
