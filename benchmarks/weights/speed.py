"""Whole commands on random checkpoints of Llama-3-8B's shape, with holes where nothing is read."""

import json
import string
import tempfile
from itertools import islice, product
from pathlib import Path

import torch
from transformers import LlamaConfig, LlamaForCausalLM

from benchmarks.harness import built, measured, table
from benchmarks.weights.hosting import hosting

OPTIONS = {"layers": 32, "width": 4096, "neurons": 14336, "bases": 60}
QUICK = {"layers": 3, "width": 512, "neurons": 1024, "bases": 4}
TOKENS, FILLED_TOKENS, FILLED_NEURONS = 128256, 512, 128


def write(folder: Path, config: LlamaConfig, seed: int, change: str = "") -> None:
    """A "library" base has only a few neurons, as a sketch of it is no larger for more."""
    with torch.device("meta"):
        shapes = {name: one.shape for name, one in LlamaForCausalLM(config).state_dict().items()}
    config.save_pretrained(folder)
    words = islice(map("".join, product("Ġ", *[string.ascii_lowercase] * 4)), TOKENS)
    (folder / "tokenizer.json").write_text(
        json.dumps({"model": {"vocab": {w: n for n, w in enumerate(words)}}})
    )
    header, end = {}, 0
    for name, shape in shapes.items():
        header[name] = {
            "dtype": "BF16",
            "shape": shape,
            "data_offsets": [end, end := end + 2 * shape.numel()],
        }
    text, generator = json.dumps(header).encode(), torch.Generator().manual_seed(seed)
    channels = torch.randperm(config.hidden_size)
    pool = torch.randn(1 << 22, generator=generator).bfloat16().unfold(0, config.hidden_size, 1)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(8 + len(text) + end)
        for name, shape in shapes.items():
            if len(shape) == 1:
                values = torch.ones(shape).bfloat16()
            elif "gate_proj" in name or "embed_tokens" in name:
                starts = torch.randint(
                    len(pool), [FILLED_TOKENS if "embed" in name else shape[0]], generator=generator
                )
                is_shuffled = change == "disguised" and "gate" in name
                values = pool[starts[torch.randperm(len(starts))] if is_shuffled else starts]
                values = values[:, channels] if change == "disguised" else values
                values = values + 0.1 * values.roll(1, 1) if change else values
            else:
                continue
            file.seek(8 + len(text) + header[name]["data_offsets"][0])
            file.write(values.view(torch.int16).numpy().tobytes())


def timed(*arguments, cache: str = "") -> list[str]:
    """The verdict, the time and the peak memory."""
    ran = measured(*arguments, "--json", environment={"XDG_CACHE_HOME": cache} if cache else None)
    return [json.loads(ran.output)["verdict"], f"{ran.seconds:.1f} s", f"{ran.gigabytes:.2f} GB"]


def run(options) -> None:
    root = options.cache / f"shapes-{options.layers}-{options.width}-{options.neurons}"

    def model(name: str, seed: int, change: str = "", neurons: int = options.neurons) -> Path:
        sizes = {
            "hidden_size": options.width,
            "num_hidden_layers": options.layers,
            "intermediate_size": neurons,
        }
        config = LlamaConfig(vocab_size=TOKENS, num_key_value_heads=8, **sizes)
        return built(root / name, lambda draft: write(draft, config, seed, change))

    base, tuned, disguised = (model(name or "base", 0, name) for name in ("", "tuned", "disguised"))
    for number in range(1, options.bases):
        model(f"library/{number}", number, neurons=FILLED_NEURONS)
    (root / "library" / "base.txt").write_text(str(base))
    rows = [
        ["compare, undisguised, local", *timed("compare", base, tuned), ""],
        ["compare, disguised, local", *timed("compare", base, disguised), ""],
        ["compare, independent, local", *timed("compare", root / "library" / "1", tuned), ""],
    ]
    for name, suspect in {"undisguised": tuned, "disguised": disguised}.items():
        with hosting(root) as host:
            figures = timed("compare", f"{host.url}/base", f"{host.url}/{suspect.name}")
            rows.append(
                [
                    f"compare, {name}, by range",
                    *figures,
                    f"{sum(host.sent) / 1e6:.1f} MB in {len(host.sent)} requests",
                ]
            )
    with tempfile.TemporaryDirectory() as cache:
        for name, suspect in (("sketching them", tuned), ("undisguised", tuned), ("disguised", disguised)):
            figures = timed("identify", suspect, "--library", root / "library", "--no-known", cache=cache)
            rows.append([f"identify among {options.bases}, {name}", *figures, ""])
    table(["Command", "Verdict", "Time", "Memory", "Read"], rows)
