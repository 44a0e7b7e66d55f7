"""Make the probes of either method, on the one search."""

from collections.abc import Sequence

import numpy as np
import torch

from modelprint.errors import ModelprintError
from modelprint.lineage.objectives import decoy_penalty, llmprint_loss, log_probability
from modelprint.lineage.screening import Lead, screen
from modelprint.lineage.search import Search, Task, Term
from modelprint.lineage.vocabulary import WHOLE_WORD, Vocabulary, shared_vocabulary
from modelprint.lineage.words import CATEGORIES, draw_pairs
from modelprint.models.language import LanguageModel
from modelprint.progress import Reporter
from modelprint.store.journal import Journal
from modelprint.store.lineage import Probe, Recipe


def finished_probes(recipe: Recipe, journal: Journal) -> dict[int, Probe]:
    keys = {index: f"probe {index}" for index in range(recipe.probes)}
    return {
        i: Probe.model_validate(journal.entries[key]) for i, key in keys.items() if key in journal.entries
    }


def make_probes(
    models: Sequence[LanguageModel], recipe: Recipe, seed: int, journal: Journal, reporter: Reporter
) -> None:
    """Add every missing probe to the journal. `models` are the base, then the decoys."""
    paper = recipe.method == "paper"
    vocabulary = shared_vocabulary(models, whole_words=not paper)
    rng = np.random.default_rng(seed)

    def find_leads() -> list[Lead]:
        if paper:
            return _paper_leads(models[0], vocabulary, recipe, rng)
        with reporter.stage("Screening prompts", recipe.probes * recipe.screening) as advance:
            return screen(models, vocabulary, recipe, rng, advance)

    leads = [Lead(tuple(suffix), *pair) for suffix, *pair in journal.once("leads", find_leads)]
    terms = (_paper_terms if paper else _default_terms)(models, vocabulary, leads, recipe)
    finished = finished_probes(recipe, journal)
    tasks = [
        Task(
            index,
            lead.suffix,
            np.random.default_rng([seed, index]),
            None if paper else vocabulary.pieces[lead.positive],
        )
        for index, lead in enumerate(leads)
        if index not in finished
    ]
    search = Search(terms, vocabulary, recipe.base_prompt, recipe.search)
    with reporter.stage("Searching probes", len(tasks) * recipe.search.steps) as advance:
        for found in search.run(tasks, advance):
            lead = leads[found.index]
            positive, negative = vocabulary.pieces[lead.positive], vocabulary.pieces[lead.negative]
            probe = Probe(prompt=found.prompt, positive=positive, negative=negative)
            journal.put(f"probe {found.index}", probe.model_dump())


def _default_terms(
    models: Sequence[LanguageModel], vocabulary: Vocabulary, leads: list[Lead], recipe: Recipe
) -> list[Term]:
    base_words, *decoy_words = (
        torch.tensor([ids[lead.positive] for lead in leads]) for ids in vocabulary.token_ids
    )
    weight = recipe.decoy_weight / len(decoy_words)

    def decoy_term(model: LanguageModel, words: torch.Tensor) -> Term:
        return Term(
            model, lambda logits, task: weight * decoy_penalty(logits, words[task], recipe.decoy_floor)
        )

    base_term = Term(models[0], lambda logits, task: -log_probability(logits, base_words[task]))
    return [base_term, *map(decoy_term, models[1:], decoy_words)]


def _paper_terms(
    models: Sequence[LanguageModel], vocabulary: Vocabulary, leads: list[Lead], recipe: Recipe
) -> list[Term]:
    ids = vocabulary.token_ids[0]
    positive, negative = torch.tensor([[ids[lead.positive], ids[lead.negative]] for lead in leads]).unbind(1)
    weights = recipe.margin_weight, recipe.robustness_weight
    return [
        Term(models[0], lambda logits, task: llmprint_loss(logits, positive[task], negative[task], *weights))
    ]


def _paper_leads(
    base: LanguageModel, vocabulary: Vocabulary, recipe: Recipe, rng: np.random.Generator
) -> list[Lead]:
    # A word that follows a prompt is generated with its leading space.
    index = {piece: i for i, piece in enumerate(vocabulary.pieces)}
    placeholder = " " + recipe.placeholder.strip()
    if placeholder not in index:
        raise ModelprintError(
            f"{placeholder!r} is not one token of {base.name}; choose another --placeholder"
        )
    if recipe.pairs == "random":
        groups = [[piece for piece in vocabulary.pieces if WHOLE_WORD.fullmatch(piece)]]
    else:
        groups = [[f" {word}" for word in words if f" {word}" in index] for words in CATEGORIES.values()]
    start = (index[placeholder],) * recipe.suffix_length
    return [Lead(start, index[a], index[b]) for a, b in draw_pairs(groups, recipe.probes, rng)]
