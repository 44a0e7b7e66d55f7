"""Fingerprints whose probes come from another objective, on the product's search and calibration."""

import random
from collections.abc import Callable

import numpy as np
import torch

import modelprint
from modelprint.methods.probes.recorder import ModelVariant, Recorder
from modelprint.models.loading import resolve
from modelprint.progress import SILENT
from modelprint.search.discrete import Search, Task, Term
from modelprint.search.vocabulary import shared_vocabulary
from modelprint.store.journal import Journal
from modelprint.targets.observations import Probe
from modelprint.workers.executor import Workers


def searched(
    made, pairs: list[tuple[str, str]], loss: Callable, *, prompt: str = "", sharing: str = ""
) -> list[Probe]:
    """With `made`'s base and settings. `loss` takes logits and both words' ids.

    `sharing` names a model whose tokenizer must have every piece of a suffix too.
    """
    recipe, options = made.recipe, modelprint.LoadOptions()
    with resolve(made.base.model.name, options).open() as model:
        vocabulary = shared_vocabulary([model], whole_words=False)
        if sharing:
            with resolve(sharing, options).open() as other:
                both = shared_vocabulary([model, other], whole_words=False)
            vocabulary = type(both)(both.pieces, both.token_ids[:1], {})
        ids = dict(zip(vocabulary.pieces, vocabulary.token_ids[0], strict=True))
        pairs = [pair for pair in pairs if ids.keys() >= set(pair)]
        words = torch.tensor([[ids[word] for word in pair] for pair in pairs])
        start = (vocabulary.pieces.index(" x"),) * recipe.suffix_length
        tasks = [Task(index, start, np.random.default_rng([made.seed, index])) for index in range(len(pairs))]
        term = Term(model, lambda logits, task: loss(logits, *words[task].unbind(1)))
        found = Search([term], vocabulary, prompt or recipe.base_prompt, recipe.search).run(tasks)
        return [Probe(prompt=f.prompt, positive=pairs[f.index][0], negative=pairs[f.index][1]) for f in found]


def word_pairs(made) -> list[tuple[str, str]]:
    return [(probe.positive, probe.negative) for probe in made.probes]


def recalibrated(made, groups: dict[str, list[Probe]]) -> dict[str, modelprint.LineageFingerprint]:
    """A fingerprint for each group, with `made`'s controls. Each model is loaded once."""
    probes = [probe for group in groups.values() for probe in group]
    base, *controls = (
        resolve(one.model.name, modelprint.LoadOptions()) for one in (made.base, *made.controls)
    )
    own, *others = Recorder(base, probes, made.sanity_prompts).record(
        [ModelVariant(source) for source in (base, *controls)], Journal(), Workers(), SILENT
    )
    whole = made.model_copy(
        update={
            "probes": probes,
            "base": made.base.model_copy(update={"responses": own}),
            "quantised": own,  # the paper's rule does not use it
            "controls": [
                c.model_copy(update={"responses": r}) for c, r in zip(made.controls, others, strict=True)
            ],
        }
    )
    starts = np.cumsum([0, *map(len, groups.values())])
    return {name: whole.take(range(starts[n], starts[n + 1])) for n, name in enumerate(groups)}


def cached(world, made, label: str, names: list[str], make: Callable[[], dict]) -> dict:
    """`make` gives the groups of probes."""
    digest = modelprint.digest(made)[:10]
    paths = {
        name: world.folder / "fingerprints" / f"{label}-{digest}-{n}.mpf" for n, name in enumerate(names)
    }
    if not all(path.exists() for path in paths.values()):
        for name, variant in recalibrated(made, make()).items():
            modelprint.save(variant, paths[name], overwrite=True)
    return {name: modelprint.load(path) for name, path in paths.items()}


def sentence_openings(texts: list[str], count: int, seed: int) -> list[str]:
    rng = random.Random(seed)
    return [" ".join(text.split()[: rng.randint(5, 12)]) for text in rng.sample(texts, count)]
