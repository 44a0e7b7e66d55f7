"""Gather the evidence on one application."""

import hashlib
import os
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from modelprint.errors import ModelprintError, RequestFailedError
from modelprint.integrity.judge import follow
from modelprint.progress import Reporter
from modelprint.stats.binomial import plan
from modelprint.store.integrity import IntegrityFingerprint
from modelprint.store.observations import Answer, Query, Submission
from modelprint.store.record import ApplicationEvidence, Terms
from modelprint.targets.answers import Application, is_refusal
from modelprint.targets.application import from_function, from_url, import_function
from modelprint.targets.client import public_name
from modelprint.targets.request import RequestFormat, is_url
from modelprint.targets.sheet import from_sheet

# A URL, "py:module:function", a filled answer sheet, or a function of a file's bytes.
ApplicationLike = str | os.PathLike[str] | Callable[[bytes], Any]


def file_name(fingerprint: IntegrityFingerprint, query: Query) -> str:
    """Reveals neither the pair nor its kind. The letter keeps spreadsheets from reading a number."""
    files = fingerprint.pairs[query.pair].files
    digest = hashlib.sha256(b"".join(files) + bytes([query.side, query.repeat])).hexdigest()
    return f"f{digest[:10]}{fingerprint.input.suffix}"


def all_files(fingerprint: IntegrityFingerprint) -> dict[str, bytes]:
    """Everything that a check might send, in the order of the neutral names."""
    repeated = fingerprint.recipe.method == "default"
    files = {
        file_name(fingerprint, Query(index, side, repeat)): pair.files[side]
        for index, pair in enumerate(fingerprint.pairs)
        for side in (0, 1)
        for repeat in ((False, True) if repeated and pair.kind == "sensitive" else (False,))
    }
    return dict(sorted(files.items()))


@contextmanager
def connect(
    fingerprint: IntegrityFingerprint, target: ApplicationLike, form: RequestFormat
) -> Iterator[tuple[str, Application]]:
    """The target's name, and a way to ask it."""
    if callable(target):
        yield getattr(target, "__name__", type(target).__name__), from_function(target, form.select)
        return
    if not isinstance(target, str | os.PathLike):
        raise ModelprintError("an integrity fingerprint is checked against an application, not a model")
    name = os.fspath(target)
    if is_url(name):
        with from_url(name, form) as application:
            yield public_name(name), application
    elif name.startswith("py:"):
        yield name, from_function(import_function(name), form.select)
    elif name.lower().endswith((".csv", ".tsv", ".txt")):
        yield name, from_sheet(Path(name), set(all_files(fingerprint)))
    else:
        raise ModelprintError(
            f"{name} is not an application; give a URL, py:module:function or a filled answers.csv"
        )


def submit(fingerprint: IntegrityFingerprint, application: Application, query: Query) -> Submission:
    content = fingerprint.pairs[query.pair].files[query.side]
    try:
        answer = application(file_name(fingerprint, query), content)
    except RequestFailedError as error:
        return Submission(query=query, failure=str(error))
    if fingerprint.input.modality != "speech" and is_refusal(answer):  # a transcript may say anything
        return Submission(query=query, failure=f"the reply is a refusal: {(answer.text or '')[:200]}")
    return Submission(query=query, answer=answer)


def question_application(
    fingerprint: IntegrityFingerprint,
    application: Application,
    terms: Terms,
    seed: int | None,
    reporter: Reporter,
    sent: set[int],
) -> ApplicationEvidence:
    """`fingerprint` holds the window's pairs, in order. `sent` gains each pair's index as it goes out."""
    if terms.method == "paper" == fingerprint.recipe.method:
        rates = fingerprint.rates["labels"]["sensitive"]
        needed = plan(1 - rates.slip, rates.leak, terms.alpha, terms.beta or terms.alpha).n
        if needed > fingerprint.size:
            raise ModelprintError(
                f"the paper's rule needs {needed} pairs at these error rates; raise `twins --pairs`"
            )
    rng, submissions = random.Random(seed), []
    with reporter.stage("Asking the application", 2 * fingerprint.size) as advance:

        def ask(queries: list[Query]) -> dict[Query, Answer | None]:
            for query in rng.sample(queries, len(queries)):
                sent.add(query.pair)
                submissions.append(submit(fingerprint, application, query))
                advance(1)
            return {one.query: one.answer for one in submissions[-len(queries) :]}

        follow(fingerprint, terms, ask)
    return ApplicationEvidence(submissions=submissions)
