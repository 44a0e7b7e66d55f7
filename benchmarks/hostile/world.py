"""Put a case's target on loopback, check it, and note which model really answered."""

import csv
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from transformers import logging

import modelprint
from benchmarks.hostile.cases import RUNS, Case
from benchmarks.hostile.classifiers import Classifiers
from benchmarks.hostile.formats import formatted
from benchmarks.hostile.language_models import LanguageModels
from benchmarks.hostile.layers import Restart, Scene, Stage, stacked
from benchmarks.hostile.scoring import Outcome
from benchmarks.hostile.wire import Handler, Reply, Request, failure, serving
from benchmarks.lineage.world import without_run

FIXTURES = Path(__file__).parents[2] / "tests" / "fixtures"


class Service:
    """One run of a case's target, with all of its layers."""

    def __init__(self, world: "World", case: Case, backends: tuple) -> None:
        self.case, self.scene, self.answers = case, Scene(case.seed), Counter()
        inside = [layer for layer in case.layers if layer.stage == Stage.MODEL]
        if case.api:
            inner = stacked(case.api.handler(world.models, backends, case.seed), inside, self.scene)
        else:
            inner = formatted(stacked(world.classifiers.handler(backends), inside, self.scene), case.format)
        self._handle = stacked(inner, [layer for layer in case.layers if layer not in inside], self.scene)

    def __call__(self, request: Request) -> Reply:
        if refusal := self.case.api and self.case.api.refusal(request):
            return refusal
        self.scene.tick()
        reply = self._handle(request)
        if reply.by is not None:
            self.answers[reply.by] += 1
        return reply


class World:
    def __init__(self, cache_folder: Path, data: Path | None = None, orders: int = 4) -> None:
        """Checks draw on `orders` seeds of their own, as each seed may bring new inputs to compute."""
        logging.disable_progress_bar()
        logging.set_verbosity_error()
        (cache_folder / "hostile").mkdir(parents=True, exist_ok=True)
        self.models, self.classifiers = (
            LanguageModels(cache_folder / "hostile"),
            Classifiers(cache_folder, data),
        )
        self.orders = orders

    def check(self, case: Case) -> Outcome:
        service = Service(self, case, case.backends)
        restart = next((layer.restart for layer in case.layers if layer.restart), None)
        with tempfile.TemporaryDirectory() as folder:
            if case.by_sheet:
                end = self._by_sheet(case, service, Path(folder) / "files")
            elif restart:
                end = self._twice(case, service, restart, Path(folder))
            else:
                end = self._once(case, service)
        return Outcome(case, end, service.answers)

    def _once(self, case: Case, service: Service) -> Any:
        with serving(service, case.api.pages if case.api else {}) as origin:
            return self._verify(case, self._fingerprint(case), origin)

    def _twice(self, case: Case, service: Service, restart: Restart, folder: Path) -> Any:
        earlier = case.backends[::-1] if restart.replaced else case.backends
        # A trial run shows how long the check is, so that it can be cut at any point.
        self._once(case, trial := Service(self, case, earlier))
        length = trial.scene.requests
        cut = length - restart.left if restart.left else int(length * trial.scene.rng.uniform(0.4, 1))
        live, frozen, first = folder / "live", folder / "frozen", Service(self, case, earlier)
        live.mkdir()
        modelprint.save(self._fingerprint(case), path := live / "own.mpf")

        def failing(request: Request) -> Reply:
            if first.scene.requests < cut:
                return first(request)
            if restart.killed and not frozen.exists():  # SIGKILL would leave the files as they are now
                shutil.copytree(live, frozen)
            return failure(402, "Insufficient credit")

        current: Handler = failing
        with serving(lambda request: current(request), case.api.pages if case.api else {}) as origin:
            self._verify(case, path, origin, {restart.replaced: "a"})
            if frozen.exists():
                shutil.rmtree(live)
                frozen.rename(live)
            if not restart.replaced:  # its earlier answers may rightly be used
                service.answers.update(first.answers)
            current = service
            return self._verify(case, path, origin, {restart.replaced: "b"})

    def _by_sheet(self, case: Case, service: Service, folder: Path) -> Any:
        sheet = modelprint.export(self.classifiers.twins, folder)
        with sheet.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        for row in rows:
            row["answer"] = service(Request("/", (folder / row["file"]).read_bytes())).text
        with sheet.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return _ending(lambda: modelprint.verify(self.classifiers.twins, sheet, seed=case.seed % self.orders))

    def _verify(self, case: Case, fingerprint: Any, origin: str, deployment: dict | None = None) -> Any:
        deployment = deployment or {}
        url = origin + ("/v1" if case.api else "/classify")
        url += f"?deployment={deployment['query']}" if "query" in deployment else ""
        settings = {"headers": {"X-Deployment": deployment["header"]}} if "header" in deployment else {}
        if case.api:  # one request at a time, so that a case can be run again
            settings["concurrency"] = 1
            if case.api.route == "chat":
                settings |= {"api": "chat", "prefill": False}
        request, encoder = (
            modelprint.RequestFormat(**settings),
            None if case.api else self.classifiers.encoder,
        )
        return _ending(
            lambda: modelprint.verify(
                fingerprint, url, request=request, encoder=encoder, seed=case.seed % self.orders
            )
        )

    def _fingerprint(self, case: Case) -> Any:
        if not case.base:
            return self.classifiers.twins
        others = [model for model in case.backends if model not in case.base.relatives]
        return _stored(case.base.file, *(RUNS.get(model, model) for model in others))


@cache
def _stored(file: str, *runs: str) -> modelprint.LineageFingerprint:
    made = modelprint.load(FIXTURES / file)
    for run in runs:
        made = without_run(made, run)
    return made


def _ending(check: Callable[[], Any]) -> Any:
    """Its result, or what it raised."""
    try:
        return check()
    except Exception as error:
        return error
