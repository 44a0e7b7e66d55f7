"""Jobs on a Ray cluster. A worker that dies is started again, and its job is run again."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

from modelprint.errors import ModelprintError, first_line
from modelprint.overrides import overriding
from modelprint.progress import Advance
from modelprint.workers.executor import Executor, Job, Opener, Result, Tools, Work, Workers

RETRIES = 3
CORES_EACH = 4  # of a worker without a GPU, unless their number is given
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0"}
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # or Ray trades 127.0.0.1 for the network's address


class _Worker:
    def __init__(self) -> None:
        self.opened: Any = None
        self.tools: Any = None
        self.stack = ExitStack()

    def run(self, opener: list[Any], work: Work[Any, Job, Result], job: Job) -> tuple[list[Result], int]:
        """The results, and the progress. `opener` comes in a list, so that Ray fetches it only if asked."""
        import ray

        if opener != self.opened:
            self.stack.close()
            self.tools, self.opened = self.stack.enter_context(ray.get(opener[0])()), opener
        steps: list[int] = []
        return list(work(self.tools, job, steps.append)), sum(steps)


class _RemoteExecutor(Executor[Tools]):
    def __init__(self, actors: list[Any], opener: Any) -> None:
        self.actors, self.opener = actors, opener

    def map(
        self, work: Work[Tools, Job, Result], jobs: Iterable[Job], advance: Advance = lambda _: None
    ) -> Iterator[Result]:
        import ray

        finished = ray.util.ActorPool(self.actors).map_unordered(
            lambda actor, job: actor.run.remote([self.opener], work, job), list(jobs)
        )
        try:
            for results, progress in finished:
                advance(progress)
                yield from results
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayError as error:
            raise ModelprintError(
                f"a Ray worker keeps failing ({first_line(error)}); check its memory, and that it has "
                "modelprint installed. The same command resumes"
            ) from error

    def shares(self, items: Sequence[Job], most: int) -> list[Sequence[Job]]:
        """Equally many for each worker."""
        count = len(self.actors) * math.ceil(len(items) / (most * len(self.actors)))
        return [items[first::count] for first in range(min(count, len(items)))]


class _Cluster(Workers):
    def __init__(self, actors: list[Any]) -> None:
        self.actors, self.count = actors, len(actors)

    @contextmanager
    def executor(self, opener: Opener[Any] = nullcontext, *, own: Any = None) -> Iterator[Executor[Any]]:
        import ray

        yield _RemoteExecutor(self.actors, ray.put(opener))


def allocation(nodes: list[dict[str, float]], wanted: int | None) -> tuple[int, str, int]:
    """How many workers fit, the resource that they share out, and how much of it each gets."""
    resource = "GPU" if any(node.get("GPU") for node in nodes) else "CPU"
    sizes = [int(node[resource]) for node in nodes if node.get(resource, 0) >= 1]
    if (wanted or 1) > sum(sizes):
        raise ModelprintError(f"the Ray cluster has only {sum(sizes)} {resource}s; lower --workers")
    if wanted:
        each = max(n for n in range(1, max(sizes) + 1) if sum(size // n for size in sizes) >= wanted)
        return wanted, resource, each
    each = 1 if resource == "GPU" else max(1, min(CORES_EACH, *sizes, sum(sizes) // 2))
    return sum(size // each for size in sizes), resource, each


@contextmanager
def connect(address: str, wanted: int | None) -> Iterator[Workers]:
    """`address` is a cluster's, or "local" for a new one. A session that the caller began is left running."""
    with ExitStack() as stack:
        local = address == "local"
        stack.enter_context(overriding(os.environ, _QUIET | (_LOOPBACK if local else {})))
        import ray

        if not ray.is_initialized():
            own = {"_node_ip_address": "127.0.0.1", "include_dashboard": False} if local else {}
            if local:  # that variable is read on import, which may be long past
                stack.enter_context(
                    overriding(vars(ray._private.ray_constants), {"ENABLE_RAY_CLUSTER": False})
                )
            try:
                ray.init(address, log_to_driver=False, logging_level="error", **own)
            except (ConnectionError, ValueError) as error:
                raise ModelprintError(
                    f"no Ray cluster answers at {address} ({first_line(error)}); check it, or use --ray local"
                ) from error
            stack.callback(ray.shutdown)
        count, resource, each = allocation(
            [node["Resources"] for node in ray.nodes() if node["Alive"]], wanted
        )
        threads = {"OMP_NUM_THREADS": str(each if resource == "CPU" else CORES_EACH)}
        kind = ray.remote(_Worker).options(
            **{f"num_{resource.lower()}s": each},
            max_restarts=-1,
            max_task_retries=RETRIES,
            runtime_env={"env_vars": threads},
        )
        actors = [kind.remote() for _ in range(count)]
        for actor in actors:
            stack.callback(ray.kill, actor)
        yield _Cluster(actors)
