"""Check one suspect against a lineage fingerprint."""

import secrets

from modelprint.errors import ModelprintError
from modelprint.lineage.verdict import LineageResult, choose_rule, decide
from modelprint.models.options import LoadOptions, ModelLike
from modelprint.progress import Reporter
from modelprint.store.lineage import LineageFingerprint
from modelprint.store.schema import Method
from modelprint.targets.access import Access


def check(
    fingerprint: LineageFingerprint,
    suspect: ModelLike,
    *,
    access: Access,
    method: Method | None,
    alpha: float | None,
    z: float | None,
    seed: int | None,
    options: LoadOptions,
    reporter: Reporter,
) -> LineageResult:
    if isinstance(suspect, str) and suspect.lower().startswith(("http://", "https://")):
        raise ModelprintError(
            "lineage is checked on local models; give a Hugging Face id, a folder or a .gguf file"
        )
    method = method or fingerprint.recipe.method
    rule = choose_rule(fingerprint, method, alpha, z)

    from modelprint.models.loading import resolve  # these two bring in PyTorch
    from modelprint.targets.local import ask, observe

    source, questions = resolve(suspect, options), fingerprint.questions
    with reporter.stage("Asking the suspect", len(questions)) as advance, source.open(exact=True) as model:
        answers = ask(model, questions, advance)
    observations = observe(answers, access, secrets.randbits(63) if seed is None else seed)
    return decide(fingerprint, observations, target=source.name, access=access, method=method, rule=rule)
