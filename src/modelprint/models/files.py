"""Find a model's files, on disk or on the Hugging Face Hub."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError
from tqdm import tqdm

from modelprint.errors import ModelprintError, ModelUnavailableError, first_line
from modelprint.locations import address, hub_model, on_disk

ADAPTER_CONFIG = "adapter_config.json"

_ADAPTER_WEIGHTS = ["adapter_model.safetensors", "adapter_model.bin"]
_WEIGHT_NAMES = ["model.safetensors", "pytorch_model.bin"]
_DATA_FILES = ["*.json", "*.safetensors", "*.model", "*.txt", "*.tiktoken", "*.jinja"]
_PICKLES = ["pytorch_model*.bin", "adapter_model.bin"]
# Of subfolders, only sentence-transformers' numbered ones are read.
_UNUSED_FILES = ["[!0-9]*/*", "*/*.safetensors", "*/*.bin", "*/*/*", "consolidated*"]
_HUB_NAME = re.compile(r"(?P<repo>[\w][\w.-]*(/[\w][\w.-]*?)?)(/(?P<file>.+\.gguf))?(@(?P<revision>.+))?")


@dataclass(frozen=True)
class ModelFiles:
    name: str
    folder: Path
    weights: list[Path]
    revision: str | None

    @property
    def gguf(self) -> Path | None:
        return self.weights[0] if self.weights[0].suffix.lower() == ".gguf" else None

    @property
    def is_adapter(self) -> bool:
        return self.weights[0].name in _ADAPTER_WEIGHTS and (self.folder / ADAPTER_CONFIG).exists()

    def is_quantised_gguf(self) -> bool:
        import gguf

        plain = ("F32", "F16", "BF16")
        return bool(self.gguf) and any(
            one.tensor_type.name not in plain for one in gguf.GGUFReader(self.weights[0]).tensors
        )

    def digest(self) -> str:
        """The weight file's SHA-256; of several, the SHA-256 of their digests."""
        stats = [(path, path.stat()) for path in self.weights]
        return combine_digests([_digest(path.resolve(), s.st_size, s.st_ctime_ns) for path, s in stats])


@lru_cache
def _digest(path: Path, *_stamp: int) -> str:
    """A worker meets one model in several jobs."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _NoBar(tqdm):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.pop("name", None)
        super().__init__(*args, **kwargs | {"disable": True})


def combine_digests(digests: list[str]) -> str:
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


def is_cached(repo: str) -> bool:
    try:
        return isinstance(hub.try_to_load_from_cache(repo, "config.json"), str)
    except HFValidationError:
        return False


def locate(name: str, *, allow_pickle: bool = False, trust_remote_code: bool = False) -> ModelFiles:
    """`name` is a folder, a GGUF file, `owner/model[/file.gguf][@revision]`, or a page on the Hub."""
    name, revision = hub_model(name) or name, None
    if on_disk(name):
        path = Path(name).expanduser()
    else:
        _refuse_address(name)
        patterns = _DATA_FILES + _PICKLES * allow_pickle + ["*.py"] * trust_remote_code
        path, revision = _download(name, patterns)
    if path.is_file():
        if path.suffix.lower() != ".gguf":
            raise ModelprintError(f"{name} is not a .gguf file; give the model's folder instead")
        return ModelFiles(name, path.parent, [path], revision)
    weights = _weight_files(name, path)
    if not weights or not (allow_pickle or all(file.suffix == ".safetensors" for file in weights)):
        raise ModelUnavailableError(
            f"{name} has no safetensors weights; name its .gguf file if it has one, "
            "or pass --allow-pickle if you trust its .bin files"
        )
    return ModelFiles(name, path, weights, revision)


def _refuse_address(name: str) -> None:
    """It may hold a key, so the Hub is not asked about it."""
    parts = address(name)
    if not parts:
        return
    if parts.is_hub:
        raise ModelUnavailableError(
            f"{parts} is not the page of a model or a .gguf file; give one of those, "
            "or download the model and give its folder"
        )
    advice = "check the spelling"
    if not parts.scheme:
        advice += ", and put http:// or https:// before it if it is a server"
    elif not parts.scheme.lower().startswith(("http://", "https://")):
        advice += ", as a server's URL starts with http:// or https://"
    raise ModelUnavailableError(f"there is no file, folder or Hugging Face model {str(parts)!r}; {advice}")


def _weight_files(name: str, folder: Path) -> list[Path]:
    """The files that will really be read: a config or an index can point at a pickle.

    Whole weights come before an adapter beside them, which is most often merged into them already.
    """
    try:
        config = folder / "config.json"
        named = json.loads(config.read_bytes()).get("transformers_weights") if config.exists() else None
        usual = [f"{stem}{index}" for stem in _WEIGHT_NAMES for index in ("", ".index.json")]
        candidates = [named] if named else usual
        if (folder / ADAPTER_CONFIG).exists():
            # Without a config, a pickle is the stub that older trainers left beside an adapter.
            whole = [file for file in candidates if config.exists() or "safetensors" in file]
            candidates = whole + _ADAPTER_WEIGHTS
        found = next((folder / file for file in candidates if (folder / file).exists()), None)
        if found and found.suffix == ".json":
            return sorted({folder / file for file in json.loads(found.read_bytes())["weight_map"].values()})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelprintError(
            f"{name} has a damaged config or index ({first_line(error)}); repair it"
        ) from error
    return [found] if found else []


def _download(name: str, patterns: list[str]) -> tuple[Path, str]:
    parts = _HUB_NAME.fullmatch(name)
    missing = ModelUnavailableError(
        f"there is no file, folder or Hugging Face model {name!r}; check the spelling"
    )
    if not parts or parts["repo"].endswith(".gguf"):
        raise missing
    try:
        folder = Path(
            hub.snapshot_download(
                parts["repo"],
                revision=parts["revision"],
                allow_patterns=[parts["file"]] if parts["file"] else patterns,
                ignore_patterns=None if parts["file"] else _UNUSED_FILES,
                tqdm_class=_NoBar if is_cached(parts["repo"]) else None,
            )
        )
    except GatedRepoError as error:
        raise ModelUnavailableError(
            f"{name} is gated; accept its terms at https://huggingface.co/{parts['repo']}, "
            "then run `hf auth login`"
        ) from error
    except (RepositoryNotFoundError, HFValidationError) as error:
        raise ModelUnavailableError(f"{missing}, and run `hf auth login` if it is private") from error
    except Exception as error:  # the Hub's HTTP client has error classes of its own
        raise ModelUnavailableError(
            f"{name} was not found on disk and could not be downloaded "
            f"({first_line(error.__cause__ or error)}); check the spelling, your access and the connection"
        ) from error
    path = folder / (parts["file"] or "")
    if not path.exists():
        raise missing
    return path, folder.name
