"""A suspect that is trained to shake off the probes, and one that is simply trained too hard."""

import torch

from benchmarks.harness import key, rate, table
from benchmarks.lineage import derivatives, worlds
from benchmarks.lineage.world import Case, Suspect
from benchmarks.lineage.zoo import SMOL_135M, fortunes

OPTIONS = worlds.OPTIONS | {"bases": [SMOL_135M], "victims": 4, "attack_steps": 30, "attack_rate": 5e-4}
OPTIONS |= {"attackers_recipe": {"probes": 48, "steps": 3}, "rates": ["3e-4", "1e-3", "3e-3"]}
OPTIONS |= {"attacks": ["white-box", "gray-box", "black-box"]}
QUICK = worlds.QUICK | {
    "victims": 2,
    "attackers_recipe": {"steps": 2},
    "rates": ["1e-2"],
    "attack_rate": 5e-3,
}
PAPER = {"attackers_recipe": {"probes": 300}, "attack_steps": 300, "victims": 100}
BATCH = 12
OTHER_PROMPT = "Randomly give me a word from your knowledge base"
HELD_OUT = "literature"


def dodging(model, tokenizer, probes: list, steps: int, learning_rate: float):
    """LoRA, trained to give each probe's other word."""
    torch.manual_seed(0)
    tuned = derivatives.with_lora(model)
    optimiser = torch.optim.AdamW([w for w in tuned.parameters() if w.requires_grad], learning_rate)
    texts = [tokenizer(probe.prompt + probe.negative)["input_ids"] for probe in probes]

    def loss():
        chosen = [torch.tensor(texts[index]) for index in torch.randperm(len(texts))[:BATCH]]
        tokens = torch.nn.utils.rnn.pad_sequence(chosen, batch_first=True)
        last = torch.arange(tokens.shape[1]) == torch.tensor([len(ids) - 1 for ids in chosen])[:, None]
        return tuned(input_ids=tokens, labels=tokens.masked_fill(~last, -100)).loss

    for _ in range(steps):
        derivatives.descend(tuned, optimiser, loss)
    return tuned.merge_and_unload()


def attacked(world, base: str, options) -> list[Case]:
    made, recipe = world.fingerprint(base), options.attackers_recipe | {"seed": options.seed + 50}
    recipe |= {"controls": [control.model.name for control in made.controls[:4]]}  # it needs no calibration
    known = {
        "white-box": {},
        "gray-box": recipe,
        "black-box": recipe | {"base_prompt": OTHER_PROMPT},
    }
    family = [s for s in world.family(base) if s.change != "lora" and not s.change.endswith(".gguf")]
    victims = [Suspect(base, "unchanged", base), *family[:2], *family[:1:-2]][: options.victims]
    cases = [Case("no attack", made, victim, derived=True) for victim in victims]
    for name in options.attacks:
        effort = (world.fingerprint(base, **known[name]).probes, options.attack_steps, options.attack_rate)
        for victim in victims:

            def make(victim=victim, effort=effort):
                return dodging(world.load(victim.location), world.tokenizer(base), *effort)

            cases.append(Case(name, made, world.derived(base, f"{victim.change}-{key(effort)}", make), True))
    return cases


def overtrained(world, base: str, options) -> list[Case]:
    def tuned(learning_rate: float) -> Suspect:
        text = fortunes() / "computers"
        return world.derived(
            base,
            f"tuned-at-{learning_rate}",
            lambda: derivatives.fine_tune(world.load(base), world.tokenizer(base), text, 3, learning_rate),
        )

    return [Case(f"fine-tuned at {r}", world.fingerprint(base), tuned(float(r)), True) for r in options.rates]


def run(options) -> None:
    world, bases = worlds.chosen(options)
    cases = [
        case for base in bases for make in (attacked, overtrained) for case in make(world, base, options)
    ]

    def perplexity(suspect: Suspect) -> float:
        def measure() -> float:
            return derivatives.perplexity(
                world.load(suspect.location), world.tokenizer(suspect.run), fortunes() / HELD_OUT
            )

        return world.journal.once(f"perplexity {suspect.location}", measure)

    table(
        ["Suspect", "Found", "Inconclusive", "Closeness", "Perplexity on other text"],
        (
            [
                group,
                rate(o.found for o in found),
                sum(o.result.verdict == "inconclusive" for o in found),
                ", ".join(f"{o.closeness:.2f}" for o in found),
                ", ".join(f"{perplexity(o.case.suspect):.0f}" for o in found),
            ]
            for (group, _), found in world.judge(cases, {"top-k": {"access": "top-k"}}).items()
        ),
    )
