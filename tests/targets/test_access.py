import math

import numpy as np
import pytest
import tiny
import torch
from scipy import stats

from modelprint.targets.access import restrict
from modelprint.targets.local import ask
from modelprint.targets.observations import Access, Probe, Response

RESPONSE = Response(positive=math.log(0.3), negative=math.log(0.1), positive_rank=2, negative_rank=3)


def test_top_k_hides_words_below_the_list():
    seen = restrict(RESPONSE, Access(kind="top-k", top_k=2))
    assert (seen.positive, seen.negative) == (pytest.approx(0.3), 0)


def test_samples_are_multinomial():
    seen = [restrict(RESPONSE, Access(kind="samples", samples=20), str(seed)) for seed in range(4000)]
    counts = np.array([[one.positive, one.negative] for one in seen]) * 20
    assert counts.mean(0) == pytest.approx([6, 2], abs=0.1)
    assert np.cov(counts.T) == pytest.approx(stats.multinomial.cov(20, [0.3, 0.1, 0.6])[:2, :2], abs=0.25)


@pytest.mark.parametrize("tokens", [2000, 300, 257])
def test_a_split_word_has_the_product_of_its_pieces(tokens):
    model = tiny.language_model(0, tokens=tokens)
    (answer,) = ask(model, [Probe(prompt="red fox", positive=" trombone", negative=" cat")])
    prompt, whole = model.encode(["red fox", "red fox trombone"])
    log_p = model.network(torch.tensor([whole])).logits[0].log_softmax(-1)
    pieces = [log_p[at - 1, whole[at]].item() for at in range(len(prompt), len(whole))]
    assert (len(pieces) == 1) == (tokens == 2000)
    assert answer.response.positive == pytest.approx(sum(pieces), abs=1e-3)
