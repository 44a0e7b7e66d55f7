import math

import numpy as np
import pytest
import tiny
import torch

from modelprint.errors import ModelprintError
from modelprint.methods.probes.objectives import llmprint_loss, log_probability
from modelprint.methods.probes.schema import Recipe
from modelprint.methods.probes.words import CATEGORIES, draw_pairs
from modelprint.search.discrete import Search, Task, Term
from modelprint.search.settings import SearchSettings
from modelprint.search.vocabulary import shared_vocabulary

GCG = Recipe.paper().with_changes(candidates=48, steps=6).search


def search(model, settings, start=(" x",) * 6, prompt="cat dog", word=" piano"):
    """The result, and the loss of any text as a fresh pass gives it."""
    vocabulary = shared_vocabulary([model], whole_words=False)
    target = model.encode([word])[0][-1]

    def loss(logits, tasks):
        return -log_probability(logits, torch.full_like(tasks, target))

    task = Task(
        0, tuple(map(vocabulary.pieces.index, start)), np.random.default_rng(0), vocabulary.resembling(word)
    )
    (found,) = Search([Term(model, loss)], vocabulary, prompt, settings).run([task])
    return found, lambda text: model.evaluate(model.encode([text]), loss).item()


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_the_search_lowers_the_loss_of_the_text(architecture):
    model = tiny.language_model(1, architecture)
    assert model.tokenizer.chat_template is None
    found, loss_of = search(model, SearchSettings(steps=6))
    assert found.loss == pytest.approx(loss_of(found.prompt), abs=5e-3)
    assert found.loss < loss_of("cat dog" + " x" * 6) - 0.05
    assert "pian" not in found.prompt


@pytest.mark.parametrize("settings", [SearchSettings(steps=6), GCG])
def test_pieces_that_merge_with_the_base_prompt_are_judged_as_text(settings):
    # After " tr" most letters merge into a longer token.
    found, loss_of = search(tiny.language_model(1), settings, start=(" x",), prompt="cat tr")
    assert found.loss == pytest.approx(loss_of(found.prompt), abs=1e-3)


@pytest.mark.parametrize("settings", [SearchSettings(steps=5), GCG])
def test_a_step_with_no_survivors_keeps_the_probe(settings):
    # Each pair merges into " cat", and no single change mends all three.
    start = (" c", "at") * 3
    found, _ = search(tiny.language_model(1), settings, start=start)
    assert (found.prompt, found.loss) == ("cat dog cat cat cat", math.inf)


def test_a_probe_stops_at_its_goal():
    found, _ = search(tiny.language_model(1), SearchSettings(steps=200, goal=5.0))
    assert found.loss <= 5.0
    assert found.steps < 200


@pytest.mark.parametrize("logits", [[2.0, 1.0, 3.0, 0.0], [5.0, 6.0, 0.0, 1.0]])
def test_the_papers_loss_is_equation_3(logits):
    positive, negative, *others = logits
    uniqueness = math.log(1 + math.exp(negative - positive)) + 0.5 * abs(positive - negative)
    robustness = max(0, math.log(sum(map(math.exp, others))) - positive)
    loss = llmprint_loss(torch.tensor([logits]), torch.tensor([0]), torch.tensor([1]), 0.5, 2.0)
    assert loss.item() == pytest.approx(uniqueness + 2 * robustness)


def test_the_papers_settings():
    recipe = Recipe.paper()
    assert (recipe.probes, recipe.suffix_length, recipe.margin_weight, recipe.robustness_weight) == (
        300,
        20,
        0.5,
        1,
    )
    assert (recipe.search.steps, recipe.search.candidates, recipe.search.top_k) == (1000, 512, 256)
    assert [len(words) for words in CATEGORIES.values()] == [20] * 20


def test_pairs_are_distinct_and_share_a_category():
    groups = list(CATEGORIES.values())
    pairs = draw_pairs(groups, 300, np.random.default_rng(0))
    assert len({frozenset(pair) for pair in pairs}) == 300
    assert all(any(a in group and b in group for group in groups) for a, b in pairs)
    with pytest.raises(ModelprintError, match="only 3 pairs"):
        draw_pairs([["a", "b", "c"], ["b", "a"], ["d"]], 4, np.random.default_rng(0))
