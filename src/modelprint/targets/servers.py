"""Tell from its own pages which server is at a URL, and which models it has."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from modelprint.targets.client import Client, decoded
from modelprint.targets.dialects import BY_OWNER, ROUTE_ENDINGS


@dataclass(frozen=True)
class Server:
    dialect: str
    base: str  # the path above its routes
    ending: str  # the route that the URL names, if any
    models: list[list[str]]  # each one's name, then its aliases


def identify(client: Client, dialect: str | None, pool: Executor) -> Server:
    given = client.url.path.rstrip("/")
    ending = next((ending for ending in ROUTE_ENDINGS if given.endswith(ending)), "")
    base = given.removesuffix(ending) or ("" if ending else "/v1")
    root = base.removesuffix("/v1").removesuffix("/api")
    listed = listed_models(client, base)
    dialect = dialect or next(filter(None, (BY_OWNER.get(str(one.get("owned_by"))) for one in listed)), None)
    if base.endswith("/api"):
        # Open WebUI has OpenAI's routes there, and lists its models there too. Ollama has neither.
        dialect = dialect or ("generic" if listed or "completions" in ending else "ollama")
        listed = listed or listed_models(client, f"{root}/v1")
    elif not dialect:
        version, info = (
            decoded(page or "") for page in pool.map(client.get, [f"{root}/api/version", f"{root}/info"])
        )
        dialect = "tgi" if _has(info, "max_total_tokens") else "generic"
        if _has(version, "version") and (own := [] if listed else listed_models(client, f"{root}/api")):
            base, listed = f"{root}/api", own
        elif _has(version, "version"):
            dialect = "ollama"
    if dialect == "ollama":  # its /v1 routes template every prompt and truncate every sample
        base = f"{root}/api"
    return Server(dialect, base, ending, [[one["id"], *map(str, one.get("aliases") or [])] for one in listed])


def _has(page: Any, key: str) -> bool:
    return isinstance(page, dict) and key in page


def listed_models(client: Client, base: str) -> list[dict[str, Any]]:
    match decoded(client.get(f"{base}/models") or ""):
        case {"data": list(entries)}:
            return [
                entry
                for entry in entries
                if isinstance(entry, dict)
                and isinstance(entry.get("id"), str)
                and isinstance(entry.get("aliases"), list | None)
            ]
    return []
