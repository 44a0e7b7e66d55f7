"""Open a model by its name, without downloading it."""

from modelprint.checkpoints import adapters, files
from modelprint.checkpoints.checkpoint import Checkpoint, read
from modelprint.checkpoints.folders import Folder, LocalFolder
from modelprint.errors import ModelprintError, ModelUnavailableError
from modelprint.locations import address, hub_model, on_disk, shown


def open_checkpoint(
    location: str, *, allow_pickle: bool = False, adapter_base: str | None = None
) -> Checkpoint:
    """`location` is any that `files.locate` takes, or the URL of a folder or a file of weights."""
    name, folder, names = _find(location, allow_pickle)
    own = read(name, folder, names, allow_pickle=allow_pickle)
    if not files.is_adapter(folder, names):
        return own
    settings = adapters.settings_of(name, folder)
    base, folder, names = _find(adapter_base or adapters.base_of(name, settings), allow_pickle)
    if files.is_adapter(folder, names):
        raise files.stacked(name)
    return read(base, folder, names, allow_pickle=allow_pickle).with_adapter(own, settings)


def _find(location: str, allow_pickle: bool) -> tuple[str, Folder, list[str]]:
    name = hub_model(location) or location
    if not on_disk(name):
        parts = address(name)
        if parts and not parts.is_hub and parts.scheme.lower() in ("http://", "https://"):
            return _on_the_web(name)
        if found := _on_the_hub(name, allow_pickle):
            return name, *found
    local = files.locate(name, allow_pickle=allow_pickle, any_layout=True)
    return name, LocalFolder(local.folder, local.revision), local.names


def _on_the_hub(name: str, allow_pickle: bool) -> tuple[Folder, list[str]] | None:
    """None if it must come from the cache: the Hub is out of reach, or the weights are a pickle."""
    from huggingface_hub import is_offline_mode

    from modelprint.checkpoints.web import HubFolder

    repo, file, revision = files.hub_parts(name)
    if is_offline_mode():
        return None
    folder = HubFolder(name, repo, revision)
    try:
        names = files.shards_of(file) if file else files.weight_names(name, folder)
        if not (folder.file(names[0]) if names else folder.revision or folder.file("config.json")):
            raise files.missing(name)
    except ModelUnavailableError:
        if files.is_cached(repo):
            return None
        raise
    files.require_weights(name, names, allow_pickle or bool(file))
    return None if names[0].endswith(".bin") else (folder, names)


def _on_the_web(location: str) -> tuple[str, Folder, list[str]]:
    import httpx

    from modelprint.checkpoints.web import WebFolder

    name = shown(location)
    try:
        url = httpx.URL(location)
    except httpx.InvalidURL as error:
        raise ModelprintError(f"{name} is not a valid URL; check the spelling") from error
    parent, _, last = url.path.rpartition("/")
    if last.lower().endswith((".gguf", ".safetensors")):
        return name, WebFolder(name, url.copy_with(path=parent)), files.shards_of(last)
    folder = WebFolder(name, url)
    if not (names := files.weight_names(name, folder)):
        raise ModelUnavailableError(
            f"{name} serves no model.safetensors; give a model's folder or file, or check an API with "
            "`verify`"
        )
    return name, folder, names
