"""Make the probes of either method, on the one search."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import torch

from modelprint.errors import ModelprintError
from modelprint.methods.probes import generic_replies
from modelprint.methods.probes.objectives import decoy_penalty, llmprint_loss, log_probability
from modelprint.methods.probes.sanity import BANKS
from modelprint.methods.probes.schema import Recipe
from modelprint.methods.probes.screening import Ratings, SeedPrompt, rate, screen
from modelprint.methods.probes.words import CATEGORIES, draw_pairs
from modelprint.models.chat import InChat
from modelprint.models.language import LanguageModel
from modelprint.models.loading import Source
from modelprint.progress import Advance, Reporter, forecast
from modelprint.search.discrete import Search, Suffix, Task, Term
from modelprint.search.vocabulary import WHOLE_WORD, Vocabulary, as_reply, shared_vocabulary
from modelprint.store.journal import Journal
from modelprint.targets.observations import Probe, PromptMode
from modelprint.workers.executor import Workers

GRADIENT_PASSES = 3  # in each step: forwards and backwards, and the decoys' look at the best candidates
CALIBRATION_PASSES, LOADING_SECONDS = 1.5, 1.0  # roughly, for each model


def finished_probes(recipe: Recipe, journal: Journal) -> dict[int, Probe]:
    keys = {index: f"probe {index}" for index in range(recipe.probes)}
    return {
        i: Probe.model_validate(journal.entries[key]) for i, key in keys.items() if key in journal.entries
    }


def make_probes(
    sources: list[Source],
    recipe: Recipe,
    mode: PromptMode,
    seed: int,
    journal: Journal,
    workers: Workers,
    reporter: Reporter,
    calibrated: Sequence[float],
) -> None:
    """Add every missing probe to the journal. `sources` are the base, then the decoys.

    For the forecast, `calibrated` holds each calibrated model's size as a multiple of the base's.
    """
    missing = sorted(set(range(recipe.probes)) - finished_probes(recipe, journal).keys())
    rng = np.random.default_rng(seed)
    with workers.executor(partial(_open_worker, sources, recipe, mode, seed)) as executor:
        ((vocabulary, seconds, memory),) = executor.map(_WorkerState.survey, [(len(missing), calibrated)])
        reporter.note(forecast(seconds / workers.count, memory))

        def rate_all(chunks: list[list[Suffix]]) -> list[Ratings]:
            with reporter.stage("Screening prompts", len(chunks)) as advance:
                rated = dict(executor.map(_WorkerState.rate, enumerate(chunks), advance))
            return [rated[number] for number in range(len(chunks))]

        def find_seed_prompts() -> list[SeedPrompt]:
            if recipe.method == "paper":
                return _paper_seed_prompts(sources[0].name, vocabulary, recipe, rng)
            return screen(rate_all, vocabulary, recipe, rng, mode)

        seed_prompts = [
            SeedPrompt(tuple(suffix), *pair)
            for suffix, *pair in journal.once("seed_prompts", find_seed_prompts)
        ]
        jobs = [(seed_prompts, share) for share in executor.shares(missing, recipe.search.batch)]
        with reporter.stage("Searching probes", len(missing) * recipe.search.steps) as advance:
            for index, probe in executor.map(_WorkerState.search, jobs, advance):
                journal.put(f"probe {index}", probe.model_dump())


class _WorkerState:
    """One worker's copies of the base and the decoys, and the jobs that it can do."""

    def __init__(self, models: list[LanguageModel], recipe: Recipe, mode: PromptMode, seed: int) -> None:
        models = [InChat(model) for model in models] if mode == "chat" else models
        self.spell = as_reply if mode == "chat" else str
        self.models, self.recipe, self.seed, self.paper = models, recipe, seed, recipe.method == "paper"
        self.vocabulary = shared_vocabulary(models, whole_words=not self.paper)
        self.synonyms = generic_replies.synonyms(models[0], self.vocabulary) if mode == "chat" else {}

    def survey(
        self, job: tuple[int, Sequence[float]], _: Advance
    ) -> Iterator[tuple[Vocabulary, float, float]]:
        """The vocabulary, and the seconds and bytes that so many probes and their calibration will take."""
        probes, calibrated = job
        recipe, search, length = self.recipe, self.recipe.search, self.recipe.suffix_length
        pace = [model.seconds_per_token() for model in self.models]
        step = search.candidates * length / 3 * pace[0] + GRADIENT_PASSES * length * sum(pace)
        each = search.steps * step + (0 if self.paper else 2 * recipe.screening * length * sum(pace))
        weights = sum(weight.nbytes for model in self.models for weight in model.network.parameters())
        answering = CALIBRATION_PASSES * (recipe.probes + len(BANKS["raw"])) * length * pace[0]
        seconds = probes * each + sum(LOADING_SECONDS + size * answering for size in calibrated)
        yield self.vocabulary, seconds, weights + max(model.batch_bytes for model in self.models)

    def rate(self, job: tuple[int, list[Suffix]], advance: Advance) -> Iterator[tuple[int, Ratings]]:
        yield job[0], rate(self.models, self.vocabulary, self.recipe.base_prompt, job[1], self.synonyms)
        advance(1)

    def search(
        self, job: tuple[list[SeedPrompt], Sequence[int]], advance: Advance
    ) -> Iterator[tuple[int, Probe]]:
        (seed_prompts, indices), recipe, pieces = job, self.recipe, self.vocabulary.pieces
        terms = (_paper_terms if self.paper else _default_terms)(
            self.models, self.vocabulary, seed_prompts, recipe
        )
        tasks = [
            Task(
                index,
                seed_prompts[index].suffix,
                np.random.default_rng([self.seed, index]),
                self._giveaways(seed_prompts[index].positive),
            )
            for index in indices
        ]
        for found in Search(terms, self.vocabulary, recipe.base_prompt, recipe.search).run(tasks, advance):
            positive, negative = (self.spell(pieces[word]) for word in seed_prompts[found.index][1:])
            yield found.index, Probe(prompt=found.prompt, positive=positive, negative=negative)

    def _giveaways(self, word: int) -> list[int]:
        """The pieces from which any model could guess the word."""
        if self.paper:
            return []
        return [
            *self.vocabulary.resembling(self.vocabulary.pieces[word]),
            *map(int, self.synonyms.get(word, ())),
        ]


@contextmanager
def _open_worker(
    sources: list[Source], recipe: Recipe, mode: PromptMode, seed: int
) -> Iterator[_WorkerState]:
    with ExitStack() as stack:
        yield _WorkerState([stack.enter_context(source.open()) for source in sources], recipe, mode, seed)


def _default_terms(
    models: Sequence[LanguageModel], vocabulary: Vocabulary, seed_prompts: list[SeedPrompt], recipe: Recipe
) -> list[Term]:
    base_words, *decoy_words = torch.tensor([vocabulary.answers[start.positive] for start in seed_prompts]).T
    weight = recipe.decoy_weight / len(decoy_words)

    def decoy_term(model: LanguageModel, words: torch.Tensor) -> Term:
        return Term(
            model, lambda logits, task: weight * decoy_penalty(logits, words[task], recipe.decoy_floor)
        )

    base_term = Term(models[0], lambda logits, task: -log_probability(logits, base_words[task]))
    return [base_term, *map(decoy_term, models[1:], decoy_words)]


def _paper_terms(
    models: Sequence[LanguageModel], vocabulary: Vocabulary, seed_prompts: list[SeedPrompt], recipe: Recipe
) -> list[Term]:
    ids = vocabulary.token_ids[0]
    positive, negative = torch.tensor(
        [[ids[start.positive], ids[start.negative]] for start in seed_prompts]
    ).unbind(1)
    weights = recipe.margin_weight, recipe.robustness_weight
    return [
        Term(models[0], lambda logits, task: llmprint_loss(logits, positive[task], negative[task], *weights))
    ]


def _paper_seed_prompts(
    base: str, vocabulary: Vocabulary, recipe: Recipe, rng: np.random.Generator
) -> list[SeedPrompt]:
    # A word that follows a prompt is generated with its leading space.
    index = {piece: i for i, piece in enumerate(vocabulary.pieces)}
    placeholder = " " + recipe.placeholder.strip()
    if placeholder not in index:
        raise ModelprintError(f"{placeholder!r} is not one token of {base}; choose another --placeholder")
    if recipe.pairs == "random":
        groups = [[piece for piece in vocabulary.pieces if WHOLE_WORD.fullmatch(piece)]]
    else:
        groups = [[f" {word}" for word in words if f" {word}" in index] for words in CATEGORIES.values()]
    start = (index[placeholder],) * recipe.suffix_length
    return [SeedPrompt(start, index[a], index[b]) for a, b in draw_pairs(groups, recipe.probes, rng)]
