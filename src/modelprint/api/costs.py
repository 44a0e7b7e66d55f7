"""What a check of a URL will cost, without sending anything."""

from modelprint.api.arguments import FilePath, checked_settings, opened
from modelprint.api.checking import access_sizes
from modelprint.store.archive import Fingerprint
from modelprint.store.integrity import IntegrityFingerprint
from modelprint.store.lineage import LineageFingerprint
from modelprint.store.schema import Method, Schema

LETTERS_PER_TOKEN = 4
TEMPLATE_TOKENS = 40  # a chat template with a short system prompt
PREFLIGHT = (3, 14)  # a server that never varies takes up to 36 more, but is then asked each probe once


class Cost(Schema):
    test: str
    fewest: int  # requests, on a server that takes no `n`
    most: int
    input_tokens: int = 0  # in the longest check
    output_tokens: int = 0


def estimate(
    fingerprint: Fingerprint | FilePath, *, method: Method | None = None, samples: int | None = None
) -> list[Cost]:
    """The cost of each test that the preflight may choose."""
    made, _ = opened(fingerprint)
    if isinstance(made, IntegrityFingerprint):
        from modelprint.integrity.check import all_files
        from modelprint.integrity.verdict import LEAST_PAIRS

        return [Cost(test="twins", fewest=2 * LEAST_PAIRS, most=len(all_files(made)))]
    method = method or made.recipe.method
    with checked_settings():
        return _lineage(made, method, access_sizes(method, "http://", None, 1, samples).samples)


def _lineage(made: LineageFingerprint, method: Method, samples: int) -> list[Cost]:
    from modelprint.lineage import chats, residual
    from modelprint.lineage.audit import CANARY_SAMPLES
    from modelprint.lineage.verdict import schedule

    def cost(test: str, fewest: int, most: int, letters: int, written: int) -> Cost:
        fewest, most = fewest + PREFLIGHT[0], most + PREFLIGHT[1]
        read = most * (letters // LETTERS_PER_TOKEN + TEMPLATE_TOKENS)
        return Cost(test=test, fewest=fewest, most=most, input_tokens=read, output_tokens=most * written)

    costs, longest = [], max(len(probe.prompt) for probe in made.questions)
    for test, each in (("probes, with log-probabilities", 1), ("probes, with text alone", samples)):
        canaries = len(made.canaries) * min(each, CANARY_SAMPLES)
        counts = (canaries + each * count for count in (schedule(made.size, method)[0][0], made.size))
        costs.append(cost(test, next(counts), next(counts), longest, 1))
    ask = chats.ask("", 0)
    letters = len("".join([*ask.history, ask.prompt]))
    for test, with_lists in (
        ("residual, with log-probabilities", True),
        ("residual, with text alone", False),
    ):
        (fewest, _), (most, _) = residual.schedule(with_lists)
        costs.append(cost(test, fewest, most, letters, chats.TOKENS))
    return costs
