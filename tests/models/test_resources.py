import hashlib

import pytest
import tiny
import torch

from modelprint.models import borrowing, resources
from modelprint.progress import forecast


@pytest.mark.parametrize(
    ("weights", "shares"),
    [(40, {1: 64}), (70, {0: 48, 1: 64}), (120, {})],
    ids=["one", "spread", "too large"],
)
def test_a_model_goes_where_it_fits(weights, shares):
    assert resources.shares_of_gpus(weights, [60, 80]) == shares


def test_batches_follow_the_free_memory(monkeypatch):
    plenty = tiny.language_model(0)
    assert plenty.batch_tokens == 1280
    monkeypatch.setattr(resources, "free_memory", lambda _: plenty.batch_bytes // 2)
    assert tiny.language_model(0).batch_tokens == 320
    assert resources.fitting(torch.device("cpu"), 1 << 50, 4) == 1


def test_a_trial_counts_activations_and_not_weights():
    layer, inputs = torch.nn.Linear(100, 1000).requires_grad_(False), torch.ones(5, 100, requires_grad=True)
    assert resources.try_out(lambda: layer(inputs).tanh().sum()).activations == 5 * 1000 * 4


@pytest.mark.parametrize(("seconds", "said"), [(0.1, "2 seconds"), (600, "10 minutes"), (1e6, "12 days")])
def test_a_forecast_reads_well(seconds, said):
    assert forecast(seconds, 1.4e9) == f"Expect about {said}, and 2.0 GB for each worker."


def test_a_loaded_model_is_hashed_in_pieces_and_a_small_one_as_ever(monkeypatch):
    network = torch.nn.Sequential(torch.nn.Linear(7, 9), torch.nn.Linear(9, 3))
    octets = b"".join(weight.detach().numpy().tobytes() for weight in network.parameters())
    assert borrowing.parameter_digest(network) == hashlib.sha256(octets).hexdigest()
    monkeypatch.setattr(borrowing, "PIECE_BYTES", 100)
    pieces = "".join(hashlib.sha256(octets[at : at + 100]).hexdigest() for at in range(0, len(octets), 100))
    assert borrowing.parameter_digest(network) == hashlib.sha256(pieces.encode()).hexdigest()
