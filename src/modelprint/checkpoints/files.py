"""Find a model's files, on disk or on the Hugging Face Hub."""

import hashlib
import json
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import huggingface_hub as hub

from modelprint.checkpoints.folders import Folder, LocalBlob, LocalFolder
from modelprint.checkpoints.formats import format_of, unreadable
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
_SHARD = re.compile(r"(?P<stem>.+)-\d{5}-of-(?P<count>0\d{4})(?P<suffix>\.\w+)")


@dataclass(frozen=True)
class ModelFiles:
    name: str
    folder: Path
    names: list[str]  # of the files of weights
    revision: str | None
    is_usual: bool = True  # transformers would find these very files in the folder

    @property
    def weights(self) -> list[Path]:
        return [self.folder / name for name in self.names]

    @property
    def gguf(self) -> Path | None:
        first = self.weights[0]
        return first if first.is_file() and format_of(LocalBlob(first)) == "gguf" else None

    @property
    def is_adapter(self) -> bool:
        return is_adapter(LocalFolder(self.folder), self.names)

    def digest(self) -> str:
        """The weight file's SHA-256; of several, the SHA-256 of their digests."""

        def digest(path: Path) -> str:
            return _digest(path.resolve(), path.stat().st_size, path.stat().st_ctime_ns)

        with ThreadPoolExecutor() as pool:
            return combine_digests(list(pool.map(digest, self.weights)))


@lru_cache
def _digest(path: Path, *_stamp: int) -> str:
    """A worker meets one model in several jobs."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def combine_digests(digests: list[str]) -> str:
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


def is_cached(repo: str) -> bool:
    try:
        return isinstance(hub.try_to_load_from_cache(repo, "config.json"), str)
    except ValueError:  # it is no valid id
        return False


def is_adapter(folder: Folder, names: Sequence[str]) -> bool:
    return names[0] in _ADAPTER_WEIGHTS and bool(folder.file(ADAPTER_CONFIG))


def locate(
    name: str, *, allow_pickle: bool = False, trust_remote_code: bool = False, any_layout: bool = False
) -> ModelFiles:
    """`name` is a folder, a file, `owner/model[/file.gguf][@revision]`, or a page on the Hub.

    With `any_layout`, the files of weights may have any names.
    """
    name, revision = hub_model(name) or name, None
    if on_disk(name):
        path = Path(name).expanduser()
    else:
        path, revision = _download(name, _DATA_FILES + _PICKLES * allow_pickle + ["*.py"] * trust_remote_code)
    folder = LocalFolder(path if path.is_dir() else path.parent)
    is_alone = not path.is_dir() and format_of(LocalBlob(path)) == "gguf"
    names = usual = [] if is_alone else weight_names(name, folder)
    if not path.is_dir() and path.name not in usual:
        names = shards_of(path.name)
        if not (any_layout or is_alone or path.suffix == ".gguf"):
            raise ModelprintError(f"{name} is a single file; give the model's folder instead")
    elif any_layout and not usual:
        names = _unusual_names(name, folder)
    else:
        require_weights(name, names, allow_pickle)
    for file in names if revision is None else []:  # a clone may hold only pointers
        if (blob := folder.file(file)) and not format_of(blob):
            raise unreadable(name if name.endswith(file) else f"{file} of {name}", blob)
    return ModelFiles(name, folder.path, names, revision, names == usual)


def require_weights(name: str, names: Sequence[str], allow_pickle: bool) -> None:
    if not names or not (allow_pickle or all(file.endswith(".safetensors") for file in names)):
        raise ModelUnavailableError(
            f"{name} has no safetensors weights; name its .gguf file if it has one, "
            "or pass --allow-pickle if you trust its .bin files"
        )


def shards_of(file: str) -> list[str]:
    """All the files of the model that this one is a part of."""
    if not (shard := _SHARD.fullmatch(file)):
        return [file]
    count = int(shard["count"])
    return [f"{shard['stem']}-{n:05}-of-{count:05}{shard['suffix']}" for n in range(1, max(1, count) + 1)]


def hub_parts(name: str) -> tuple[str, str | None, str | None]:
    """The repository, the GGUF file and the revision."""
    _refuse_address(name)
    parts = _HUB_NAME.fullmatch(name)
    if not parts or parts["repo"].endswith((".gguf", ".safetensors")):
        raise missing(name)
    return parts["repo"], parts["file"], parts["revision"]


def gated(name: str, repo: str) -> ModelUnavailableError:
    return ModelUnavailableError(
        f"{name} is gated; accept its terms at https://huggingface.co/{repo}, then run `hf auth login`"
    )


def missing(name: str) -> ModelUnavailableError:
    return ModelUnavailableError(
        f"there is no file, folder or Hugging Face model {name!r}; check the spelling"
    )


def stacked(name: str) -> ModelprintError:
    return ModelprintError(f"{name} is an adapter on another adapter; merge them and give the result")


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


def weight_names(name: str, folder: Folder) -> list[str]:
    """The files that transformers would read: a config or an index can point at a pickle.

    Whole weights come before an adapter beside them, which is most often merged into them already.
    """
    try:
        config = folder.document("config.json")
        named = json.loads(config).get("transformers_weights") if config else None
        usual = [f"{stem}{index}" for stem in _WEIGHT_NAMES for index in ("", ".index.json")]
        found = next(filter(folder.file, [named] if named else usual), None)
        # Without a config, a pickle is the stub that older trainers left beside an adapter.
        if not (found and (config or "safetensors" in found)) and folder.file(ADAPTER_CONFIG):
            found = next(filter(folder.file, _ADAPTER_WEIGHTS), None)
        if found and found.endswith(".json"):
            return sorted(set(map(str, json.loads(folder.document(found) or b"")["weight_map"].values())))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ModelprintError(
            f"{name} has a damaged config or index ({first_line(error)}); repair it"
        ) from error
    return [found] if found else []


def _unusual_names(name: str, folder: Folder) -> list[str]:
    """The folder's one model, by its files' contents. llama.cpp keeps a vision tower in a file of its own."""
    blobs = {file: blob for file in folder.names() if (blob := folder.file(file))}
    readable = [file for file, blob in blobs.items() if format_of(blob) in ("gguf", "safetensors")]
    models = sorted({tuple(shards_of(file)) for file in readable if not file.startswith("mmproj")})
    if len(models) > 1:
        raise ModelprintError(f"{name} holds {len(models)} models, such as {models[0][0]}; name one file")
    others = (".gguf", ".safetensors", ".onnx", ".h5", ".npz")
    if not models and (other := next((file for file in blobs if file.endswith(others)), None)):
        raise unreadable(f"{other} of {name}", blobs[other])
    require_weights(name, models[0] if models else [], allow_pickle=True)
    return list(models[0])


def _download(name: str, patterns: list[str]) -> tuple[Path, str]:
    from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError
    from tqdm import tqdm

    class NoBar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            kwargs.pop("name", None)
            super().__init__(*args, **kwargs | {"disable": True})

    repo, file, revision = hub_parts(name)
    try:
        folder = Path(
            hub.snapshot_download(
                repo,
                revision=revision,
                allow_patterns=shards_of(file) if file else patterns,
                ignore_patterns=None if file else _UNUSED_FILES,
                tqdm_class=NoBar if is_cached(repo) else None,
            )
        )
    except GatedRepoError as error:
        raise gated(name, repo) from error
    except (RepositoryNotFoundError, HFValidationError) as error:
        raise ModelUnavailableError(f"{missing(name)}, and run `hf auth login` if it is private") from error
    except Exception as error:  # the Hub's HTTP client has error classes of its own
        raise ModelUnavailableError(
            f"{name} was not found on disk and could not be downloaded "
            f"({first_line(error.__cause__ or error)}); check the spelling, your access and the connection"
        ) from error
    path = folder / (file or "")
    if not path.exists():
        raise missing(name)
    return path, folder.name
