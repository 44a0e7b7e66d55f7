"""Tell what a file is from its first bytes."""

from typing import Literal

from modelprint.checkpoints.folders import Blob
from modelprint.errors import ModelprintError

Format = Literal["gguf", "safetensors", "pickle"]

_CONVERT = "convert it to safetensors or GGUF"
_OTHERS = {
    b"version https://git-lfs": "a Git LFS pointer, not the weights; run `git lfs pull`",
    b"/annex/objects/": "a git-annex pointer, not the weights; run `git annex get`",
    b"<": "a web page, not the weights; download the file itself",
    b"\x1f\x8b": "a gzip archive; unpack it",
    b"\x28\xb5\x2f\xfd": "a zstd archive; unpack it",
    b"\x89HDF": f"an HDF5 file, as Keras writes; {_CONVERT}",
    b"\x93NUMPY": f"a NumPy array; {_CONVERT}",
    b"\x08": f"an ONNX file, by its look; {_CONVERT}",
    **dict.fromkeys((b"lmgg", b"fmgg", b"tjgg"), "a GGML file, from before GGUF; convert it with llama.cpp"),
    b"{": "a JSON file, not the weights; give the model's folder",
}


def format_of(blob: Blob) -> Format | None:
    head = blob.read(0, 512)
    if head.startswith(b"GGUF"):
        return "gguf"
    if head[8:9] == b"{" and head[4:8] == bytes(4):
        return "safetensors"
    is_zip = head.startswith(b"PK\x03\x04")
    return "pickle" if (is_zip and b"data.pkl" in head) or head.startswith(b"\x80\x02") else None


def unreadable(name: str, blob: Blob) -> ModelprintError:
    """For a file that is in none of the formats."""
    head = blob.read(0, 512).removeprefix(b"\xef\xbb\xbf").lstrip()
    what = next((what for start, what in _OTHERS.items() if head.startswith(start)), None)
    if not head.strip(b"\0"):
        what = "empty; download it again"
    elif head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar":
        is_ours = b"manifest.json" in head
        what = "a fingerprint or a record; give a model" if is_ours else "an archive; unpack it"
    return ModelprintError(f"{name} is {what or f'not a file of weights that modelprint knows; {_CONVERT}'}")
