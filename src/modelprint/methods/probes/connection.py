"""Reach a suspect: an endpoint, or a model whose weights are at hand."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, cast

from modelprint.core.budget import Budget
from modelprint.core.protocols import Target
from modelprint.core.settings import Settings
from modelprint.errors import ModelprintError
from modelprint.methods.probes.controls import easiest_phrases
from modelprint.methods.probes.results import Conditions
from modelprint.methods.probes.schema import LineageFingerprint
from modelprint.models.options import ModelLike
from modelprint.neurons.evidence import Evidence
from modelprint.neurons.sketch import Sketch
from modelprint.progress import Reporter
from modelprint.targets import dialects, endpoint
from modelprint.targets.observations import Access
from modelprint.targets.preflight import Preflight
from modelprint.text import storable

if TYPE_CHECKING:
    from modelprint.models.loading import Source


def sizes(fingerprint: LineageFingerprint, settings: Settings, *, is_paid: bool) -> Access:
    """What to ask for. A local model's samples cost nothing."""
    usual = 20 if is_paid and settings.method_for(fingerprint) == "default" else 100
    own = settings.own
    return Access(
        kind=own.get("access", "full"), top_k=own.get("top_k", 20), samples=own.get("samples", usual)
    )


@contextmanager
def to_endpoint(
    fingerprint: LineageFingerprint, url: str, settings: Settings, budget: Budget, reporter: Reporter
) -> Iterator[tuple[Target, Conditions]]:
    kind, asked = settings.own.get("access"), sizes(fingerprint, settings, is_paid=True)
    given = Conditions(access=asked, z=settings.own.get("z"))
    with endpoint.connect(url, settings.request, budget) as target:
        with reporter.stage("Preflight", 1) as advance:
            may_prefix = settings.method_for(fingerprint) == "default"
            setup, access = Preflight(
                target,
                easiest_phrases(fingerprint),
                kind,
                asked,
                mode=fingerprint.prompt_mode,
                may_prefix=may_prefix,
            ).run()
            advance(1)
        # A verdict names the model that answers, which a gateway may have put in the place of ours.
        replies = (one for one in reversed(target.preflight) if one.route == dialects.path(setup))
        name = next((one.served["model"] for one in replies if "model" in one.served), setup.model)
        if setup.model and name != setup.model:
            note = f"It was asked for {setup.model}, and says that {name} answers."
            setup = setup.changed(notes=(*setup.notes, note))
        if setup.notes:
            reporter.note(" ".join(setup.notes))
        target.setup, target.name = setup, f"{target.name} ({name})" if name else target.name
        yield target, given.model_copy(update={"access": access, "setup": setup})


@contextmanager
def to_model(
    fingerprint: LineageFingerprint, model: object, settings: Settings, reporter: Reporter
) -> Iterator[tuple[Target, Conditions]]:
    conditions = Conditions(access=sizes(fingerprint, settings, is_paid=False), z=settings.own.get("z"))

    from modelprint.models.chat import require_template  # these three bring in PyTorch
    from modelprint.models.loading import resolve
    from modelprint.targets.local import LocalModel

    source = resolve(cast(ModelLike, model), settings.options)
    if settings.is_recorded:
        identity = source.identity.model_copy(update={"name": storable(source.name)})
        conditions = conditions.model_copy(update={"model": identity})
    with ExitStack() as stack:
        with reporter.stage("Loading the suspect", 1) as advance:
            opened = stack.enter_context(source.open(exact=True))
            advance(1)
        if (
            fingerprint.sketch
            and "access" not in settings.own
            and settings.method_for(fingerprint) == "default"
        ):
            conditions = conditions.model_copy(
                update={"weights": _weights(fingerprint.sketch, source, reporter)}
            )
        if fingerprint.prompt_mode == "chat":
            require_template(opened, "check it with a fingerprint that was made without --chat")
        yield LocalModel(opened, fingerprint.prompt_mode, conditions.access, source.name), conditions


def _weights(sketch: Sketch, source: "Source", reporter: Reporter) -> Evidence | None:
    from modelprint.neurons.layout import towers
    from modelprint.neurons.matching import Matcher
    from modelprint.neurons.sampling import Sample

    try:
        return Matcher(Sample.of(sketch), towers(source.checkpoint)[0]).search(reporter)
    except ModelprintError as error:  # transformers loads some quantisations that we cannot read
        reporter.note(f"Only the probes are used: {str(error).partition(';')[0]}.")
        return None
