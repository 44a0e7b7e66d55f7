import random

import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st

from modelprint.models.device import choose_dtype
from modelprint.models.precision import centre_head, rounded
from modelprint.models.prefix_tree import build_rows, pack

# ALiBi counts columns, GPT-Neo's window is over columns, and Mamba is recurrent.
PLAIN_ONLY = {"bloom", "gpt_neo", "mamba"}


def logits(model, sequences, **arguments):
    return model.evaluate(sequences, lambda values, _: values, **arguments)


def reference(model, sequences):
    return torch.stack([model.network(torch.tensor([ids])).logits[0, -1] for ids in sequences])


def variants(length, count=30):
    rng = random.Random(length)
    stem = [rng.randrange(1, 500) for _ in range(length)]
    positions = [rng.randrange(length) for _ in range(count)]
    return [stem, stem, stem[:3], *([*stem[:at], rng.randrange(1, 500), *stem[at + 1 :]] for at in positions)]


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_shared_prefixes_equal_the_plain_pass(architecture):
    model = tiny.language_model(0, architecture)
    assert model.shares_prefixes == (architecture not in PLAIN_ONLY)
    for length in (tiny.WINDOW - 1, tiny.WINDOW, tiny.WINDOW + 1):
        sequences = variants(length)
        expected = reference(model, sequences)
        for _use in range(2):
            torch.testing.assert_close(
                logits(model, sequences, share_prefixes=True), expected, atol=2e-3, rtol=1e-3
            )


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_gradients_equal_autograd_on_one_sequence(architecture):
    model = tiny.language_model(0, architecture)
    sequences = [[5, 6, 7, 8, 9, 10], [5, 6, 11, 12]]
    found = model.gradients(sequences, lambda values, members: values[range(len(members)), 20 + members], 3)
    for index, ids in enumerate(sequences):
        embedded = model.network.get_input_embeddings()(torch.tensor([ids])).requires_grad_()
        model.network(inputs_embeds=embedded).logits[0, -1, 20 + index].backward()
        similarity = torch.cosine_similarity(found[index].flatten(), embedded.grad[0, -3:].flatten(), dim=0)
        assert similarity > 0.999


@given(
    st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=7), min_size=1, max_size=25), st.integers(4, 30)
)
def test_each_sequence_sees_exactly_its_own_tokens(sequences, width):
    packed = pack(build_rows(sequences, width, branch=True))
    visible = packed.visibility()
    assert sorted(packed.members.tolist()) == list(range(len(sequences)))
    for member, row, column in zip(packed.members, packed.rows, packed.columns, strict=True):
        assert packed.tokens[row][visible[row, column]].tolist() == sequences[member]
        assert packed.depths[row][visible[row, column]].tolist() == list(range(len(sequences[member])))


def test_the_head_sees_one_contiguous_row_for_each_sequence():
    model, seen = tiny.language_model(0), []
    model.network.lm_head.register_forward_hook(lambda _, args, __: seen.append(args[0]))
    logits(model, variants(10))
    assert [(hidden.shape[:2], hidden.is_contiguous()) for hidden in seen] == [((1, 33), True)]


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory")])
def test_the_batch_shrinks_when_memory_runs_out(error):
    model, sequences = tiny.language_model(0), variants(10)
    expected = logits(model, sequences)

    def small_device(_, args):
        if args[0].numel() > 50:
            raise error

    model.network.get_input_embeddings().register_forward_pre_hook(small_device)
    torch.testing.assert_close(logits(model, sequences), expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(type(error)):
        logits(model, [[1] * 51])


@pytest.mark.parametrize(("fast", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_bf16_only_on_cpus_that_are_fast_at_it(monkeypatch, fast, dtype):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: fast)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    assert choose_dtype(torch.device("cpu")) == dtype
    assert choose_dtype(torch.device("cpu"), exact=True) == torch.float32


def test_centring_the_head_rescues_bf16_logits_with_a_large_offset():
    model, sequences = tiny.language_model(0, "gpt2", initializer_range=0.1), variants(8)
    model.network.transformer.ln_f.weight[0], model.network.transformer.ln_f.bias[0] = 0, 256
    model.network.lm_head.weight[:, 0] = 1
    exact = logits(model, sequences).log_softmax(-1)
    model.network.bfloat16()
    before = (logits(model, sequences).log_softmax(-1) - exact).abs().mean()
    centre_head(model)
    assert (logits(model, sequences).log_softmax(-1) - exact).abs().mean() < before / 10


def test_rounding_is_undone():
    model, sequences = tiny.language_model(0, "mixtral"), variants(8)
    before = logits(model, sequences)
    with rounded(model, 4):
        assert not torch.allclose(logits(model, sequences), before, atol=0.01)
    assert torch.equal(logits(model, sequences), before)
