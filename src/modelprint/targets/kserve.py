"""Requests in the Open Inference Protocol (KServe v2), as Triton, KServe and MLServer take them.

The protocol gives an input's name, type and shape, but not what its values mean. A wrong guess at that
would break every pair and accuse an honest server, so whatever is open must be stated in `--body`.
"""

import base64
import io
import json
import math
import re
import struct
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, ValidationError

from modelprint.errors import ModelprintError, first_line
from modelprint.store.schema import Schema, first_fault
from modelprint.targets.client import Client, decoded
from modelprint.text import plain

STATEMENT = "tensor"  # the key in --body that is for us, and is not sent
ANY = -1  # in a shape
_FLOATS = {"FP16": "<f2", "FP32": "<f4", "FP64": "<f8"}
_ROUTE = re.compile(r"(?P<model>(?P<server>.*/v2)/models/[^/]+(/versions/[^/]+)?)(/infer)?/?")


class Statement(Schema):
    """What the user knows of the input, and its metadata does not say."""

    channels: Literal["RGB", "BGR"] | None = None
    layout: Literal["CHW", "HWC"] | None = None
    crop: int | None = Field(default=None, ge=1)  # the side of the central square that is sent
    mean: tuple[float, float, float] | None = None  # of R, G and B, on a scale of 0 to 1
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    standardise: bool | None = None  # each clip to a mean of 0 and a variance of 1
    base64: bool = False  # a BYTES input decodes text, though its server takes binary data


class _Input(BaseModel):
    name: str
    datatype: str
    shape: list[Annotated[int, Field(ge=ANY)]]

    def __str__(self) -> str:
        return plain(f"the input {self.name[:60]} ({self.datatype[:20]} {self.shape[:8]})")


class _Metadata(BaseModel):
    inputs: list[_Input] = Field(min_length=1)


class Model:
    def __init__(self, client: Client) -> None:
        if not (route := _ROUTE.fullmatch(client.url.path)):
            raise ModelprintError("--send kserve needs a URL that ends in /v2/models/NAME/infer; check it")
        self.path, self._is_selected = f"{route['model']}/infer", bool(client.form.select)
        self._fields = dict(client.form.body)
        try:
            self._stated = Statement.model_validate(self._fields.pop(STATEMENT, {}))
        except ValidationError as error:
            raise ModelprintError(f'bad "{STATEMENT}" in --body, {first_fault(error)}') from error
        self._others = self._fields.pop("inputs", [])
        if not isinstance(self._others, list) or not all(isinstance(one, dict) for one in self._others):
            raise ModelprintError('"inputs" in --body is not a list of tensors; write it as KServe takes it')
        self._input = _file_input(client, route["model"], [other.get("name") for other in self._others])
        self._is_binary = "binary_tensor_data" in (client.get(route["server"]) or "")

    def request(self, content: bytes, *, is_speech: bool) -> dict[str, Any]:
        """The arguments of a POST."""
        wanted = self._input
        tensor: dict[str, Any] = {"name": wanted.name, "datatype": wanted.datatype}
        if wanted.datatype == "BYTES":
            tensor["shape"], text = _fitted(wanted, ()), base64.b64encode(content)
            if not self._is_binary:  # JSON holds only text
                return self._as_json(tensor | {"parameters": {"content_type": "base64"}}, [text.decode()])
            element = text if self._stated.base64 else content
            return self._as_binary(tensor, struct.pack("<I", len(element)) + element)
        if wanted.datatype == "UINT8" and len(wanted.shape) <= 2:  # the file, for a decoder such as DALI
            values = np.frombuffer(content, np.uint8)
        else:
            try:
                values = (_samples if is_speech else _pixels)(content, wanted, self._stated)
            except (OSError, RuntimeError, SyntaxError) as error:
                raise ModelprintError(
                    f"a twin cannot be decoded ({first_line(error)}); restore the fingerprint from a copy"
                ) from error
        tensor["shape"] = _fitted(wanted, values.shape)
        if self._is_binary:
            return self._as_binary(tensor, values.tobytes())
        return self._as_json(tensor, values.ravel().tolist())

    def answer(self, text: str) -> Any:
        """The reply, where an only output is the answer, whatever the network's graph calls it."""
        reply = decoded(text)
        match reply:
            case {"outputs": [{"data": data}]} if not self._is_selected:
                return {key: reply[key] for key in ("model_name", "model_version") if key in reply} | {
                    "outputs": data
                }
        return text

    def _as_json(self, tensor: dict[str, Any], data: list[Any]) -> dict[str, Any]:
        return {"json": self._fields | {"inputs": [tensor | {"data": data}, *self._others]}}

    def _as_binary(self, tensor: dict[str, Any], data: bytes) -> dict[str, Any]:
        tensor = tensor | {"parameters": {"binary_data_size": len(data)}}
        head = json.dumps(self._fields | {"inputs": [tensor, *self._others]}).encode()
        headers = {"Content-Type": "application/octet-stream"}
        return {
            "content": head + data,
            "headers": headers | {"Inference-Header-Content-Length": f"{len(head)}"},
        }


def _file_input(client: Client, path: str, given: list[Any]) -> _Input:
    try:
        inputs = _Metadata.model_validate_json(client.get(path) or "").inputs
    except ValidationError:
        raise ModelprintError(
            f"{client.name} gives no metadata that lists its inputs; check the model's name and the key"
        ) from None
    named = client.form.field_name
    found = [one for one in inputs if (one.name == named if named else one.name not in given)]
    if len(found) != 1:
        names = plain(", ".join(one.name for one in inputs)[:200])
        raise ModelprintError(
            f"the model's inputs are {names}; name the file's with --field, "
            """and give any others in --body '{"inputs": [...]}'"""
        )
    return found[0]


def _fitted(wanted: _Input, shape: tuple[int, ...]) -> list[int]:
    """The shape as a batch of one. We never resize or pad: twins would not survive it."""
    full = [1] * (len(wanted.shape) - len(shape)) + list(shape)
    if len(full) > len(wanted.shape) or any(
        theirs not in (ANY, ours) for theirs, ours in zip(wanted.shape, full, strict=True)
    ):
        advice = "make twins for it with --size or --seconds, or check a route that takes files"
        raise ModelprintError(f"{wanted} cannot hold one twin, of shape {list(shape or [1])}; {advice}")
    return full


def _unstated(wanted: _Input, doubt: str, example: dict[str, Any]) -> ModelprintError:
    body = json.dumps({STATEMENT: example})
    return ModelprintError(f"{wanted} does not say {doubt}; state that in the form --body '{body}'")


def _pixels(content: bytes, wanted: _Input, stated: Statement) -> np.ndarray:
    """[3, side, side] or [side, side, 3]"""
    from PIL import Image

    pixels = np.asarray(Image.open(io.BytesIO(content)))  # [size, size, 3]
    size, dims, is_float = len(pixels), wanted.shape[-3:], wanted.datatype in _FLOATS
    if not (is_float or wanted.datatype == "UINT8") or len(dims) < 3:
        raise ModelprintError(f"{wanted} cannot hold a picture; check --field, or a route that takes files")
    layout = stated.layout or {(True, False): "CHW", (False, True): "HWC"}.get((dims[0] == 3, dims[2] == 3))
    if not layout:
        raise _unstated(wanted, "which axis holds the three colours", {"layout": "CHW"})
    if not stated.channels or (is_float and not (stated.mean and stated.std)):
        usual = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]} if is_float else {}
        doubt = "the order of its colours" + ", or how they are normalised" * is_float
        raise _unstated(wanted, doubt, {"channels": "RGB", **usual})
    # The middle axis is a side in both layouts. A server that takes raw pixels of any size crops them itself.
    if not stated.crop and ((dims[1] == ANY and is_float) or ANY < dims[1] < size):
        doubt = f"what part of a {size}-pixel twin it takes, which must be the encoder's own crop"
        raise _unstated(wanted, doubt, {"crop": size if dims[1] == ANY else dims[1]})
    side = stated.crop or size
    if side > size:
        raise ModelprintError(f'the "crop" in --body is larger than the twins, of {size} pixels; lower it')
    start = (size - side) // 2
    values = pixels[start : start + side, start : start + side]
    if is_float:
        values = ((values / 255 - stated.mean) / stated.std).astype(_FLOATS[wanted.datatype])
    values = values[..., ::-1] if stated.channels == "BGR" else values
    return values.transpose(2, 0, 1) if layout == "CHW" else values


def _samples(content: bytes, wanted: _Input, stated: Statement) -> np.ndarray:
    """[length]"""
    import soundfile

    samples = np.asarray(soundfile.read(io.BytesIO(content), dtype="int16")[0], "<i2")
    if wanted.datatype not in ("INT16", *_FLOATS) or math.prod(map(abs, wanted.shape[:-1])) != 1:
        raise ModelprintError(f"{wanted} cannot hold a waveform; check --field, or a route that takes files")
    if wanted.datatype == "INT16":
        return samples
    if stated.standardise is None:
        raise _unstated(wanted, "whether clips come scaled to a variance of 1", {"standardise": False})
    wave = samples / 32768
    if stated.standardise:
        wave = (wave - wave.mean()) / np.sqrt(wave.var() + 1e-7)
    return wave.astype(_FLOATS[wanted.datatype])
