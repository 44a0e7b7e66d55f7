import base64
import io
import json
import math
import struct

import numpy as np
import pytest
import simulated
import soundfile
from PIL import Image

import modelprint
from modelprint.core.budget import Budget
from modelprint.core.request import RequestFormat
from modelprint.targets.application import to_url

PIXELS = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
WAVE = np.random.default_rng(0).integers(-9000, 12000, size=400, dtype=np.int16)
DTYPES = {"UINT8": "u1", "INT16": "<i2", "INT64": "<i8", "FP16": "<f2", "FP32": "<f4"}
RGB = {"channels": "RGB"}
SCALED = RGB | {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.25, 0.5]}
NORMALISED = (PIXELS / 255 - SCALED["mean"]) / SCALED["std"]


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def wav(samples):
    file = io.BytesIO()
    soundfile.write(file, samples, 16000, format="WAV")
    return file.getvalue()


FILES = {"a.png": png(PIXELS), "a.wav": wav(WAVE)}


class Server:
    """The protocol's REST routes, with or without its extension for binary data."""

    def __init__(self, datatype, shape, *, binary=False, more=(), model=lambda _: ["cat"], output="out"):
        self.inputs = [{"name": "x", "datatype": datatype, "shape": shape}, *more]
        self.binary, self.model, self.output, self.seen = binary, model, output, []

    def __call__(self, request):
        route = (request.command, request.path.replace("/versions/2", ""))
        if route == ("GET", "/v2"):
            reply = {"name": "mock", "version": "1", "extensions": ["binary_tensor_data"] * self.binary}
        elif route == ("GET", "/v2/models/m"):
            reply = {"name": "m", "platform": "onnx_onnxv1", "inputs": self.inputs, "outputs": []}
        elif route == ("POST", "/v2/models/m/infer"):
            try:
                self.seen.append(self.read(request))
            except (AssertionError, KeyError, ValueError) as error:
                return 400, json.dumps({"error": repr(error)}), {}
            data = self.model(self.seen[-1]["x"])
            kind = "BYTES" if isinstance(data[0], str) else "FP32"
            output = {"name": self.output, "datatype": kind, "shape": [1, len(data)], "data": data}
            reply = {"model_name": "m", "model_version": "2", "id": f"{len(self.seen)}", "outputs": [output]}
        else:
            return 400, json.dumps({"error": "unknown model"}), {}
        return 200, json.dumps(reply), {}

    def read(self, request):
        length = int(request.headers.get("Inference-Header-Content-Length", len(request.body)))
        head, rest, tensors = json.loads(request.body[:length]), request.body[length:], {}
        assert head.keys() <= {"id", "parameters", "inputs", "outputs"}
        assert self.binary or not rest
        for given, wanted in zip(head["inputs"], self.inputs, strict=True):
            kind, shape, parameters = given["datatype"], given["shape"], given.get("parameters", {})
            assert (given["name"], kind) == (wanted["name"], wanted["datatype"])
            assert all(b in (-1, a) and a > 0 for a, b in zip(shape, wanted["shape"], strict=True))
            is_binary = "binary_data_size" in parameters
            assert parameters["binary_data_size"] == len(rest) if is_binary else "data" in given
            if kind != "BYTES":
                values = (
                    np.frombuffer(rest, DTYPES[kind]) if is_binary else np.array(given["data"], DTYPES[kind])
                )
                tensors[given["name"]] = values.reshape(shape)
                continue
            assert math.prod(shape) == 1
            assert not is_binary or struct.unpack("<I", rest[:4]) == (len(rest) - 4,)
            tensors[given["name"]] = rest[4:] if is_binary else base64.b64decode(given["data"][0])
        return tensors


@pytest.fixture
def send(loopback):
    def run(server, name, tensor=None, path="/v2/models/m/infer", body=None, **form):
        body = (body or {}) | ({"tensor": tensor} if tensor else {})
        with to_url(
            loopback(server) + path, RequestFormat(send="kserve", body=body, **form), Budget()
        ) as post:
            post(name, FILES[name])
        return server.seen[0]

    return run


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(("name", "shape"), [("a.png", [-1]), ("a.png", [-1, 1]), ("a.wav", [1])])
def test_bytes_get_the_file(send, name, shape, binary):
    assert send(Server("BYTES", shape, binary=binary), name)["x"] == FILES[name]


def test_bytes_that_must_be_text(send):
    sent = send(Server("BYTES", [1], binary=True), "a.png", {"base64": True})
    assert sent["x"] == base64.b64encode(FILES["a.png"])


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("name", "datatype", "shape", "tensor", "expected"),
    [
        ("a.png", "UINT8", [-1, -1], None, np.frombuffer(FILES["a.png"], np.uint8)[None]),
        ("a.png", "UINT8", [-1, -1, -1, 3], RGB, PIXELS[None]),
        ("a.png", "UINT8", [3, 8, 8], {"channels": "BGR"}, PIXELS.transpose(2, 0, 1)[::-1]),
        ("a.png", "FP32", [-1, 3, 8, 8], SCALED, NORMALISED.transpose(2, 0, 1)[None]),
        ("a.png", "FP16", [1, 6, 6, 3], SCALED | {"crop": 6}, NORMALISED[None, 1:7, 1:7]),
        ("a.png", "FP32", [-1] * 4, SCALED | {"crop": 8, "layout": "HWC"}, NORMALISED[None]),
        ("a.wav", "INT16", [-1], None, WAVE),
        ("a.wav", "FP32", [-1, -1], {"standardise": False}, WAVE[None] / 32768),
        ("a.wav", "FP32", [1, 1, 400], {"standardise": True}, (WAVE[None, None] - WAVE.mean()) / WAVE.std()),
    ],
)
def test_numbers_go_as_the_shape_implies(send, name, datatype, shape, tensor, expected, binary):
    sent = send(Server(datatype, shape, binary=binary), name, tensor)["x"]
    assert sent == pytest.approx(expected, abs=2e-3 if datatype == "FP16" else 1e-5)


@pytest.mark.parametrize(
    ("name", "datatype", "shape", "tensor", "message"),
    [
        ("a.png", "FP32", [-1, 3, 8, 8], None, "how they are normalised.*--body"),
        ("a.png", "FP32", [-1, 3, 8, 8], RGB, "how they are normalised"),
        ("a.png", "UINT8", [-1, 8, 8, 3], None, "order of its colours"),
        ("a.png", "FP32", [-1] * 4, SCALED, "which axis"),
        ("a.png", "FP32", [-1, 3, -1, -1], SCALED, "own crop"),
        ("a.png", "UINT8", [-1, 3, 6, 6], RGB, "own crop"),
        ("a.png", "UINT8", [-1, 3, -1, -1], RGB | {"crop": 9}, "larger than the twins"),
        ("a.png", "FP32", [-1, 3, 224, 224], SCALED, "cannot hold one twin.*--size"),
        ("a.png", "FP32", [4, 3, 8, 8], SCALED, "cannot hold one twin"),
        ("a.png", "INT64", [-1, -1], None, "cannot hold a picture"),
        ("a.png", "FP32", [-1, 3, 8, 8], SCALED | {"std": [1, 0, 1]}, 'bad "tensor".*std'),
        ("a.wav", "FP32", [-1, -1], None, "standardise"),
        ("a.wav", "FP32", [-1, 80, 3000], None, "cannot hold a waveform"),
        ("a.wav", "INT16", [1, 16000], None, "--seconds"),
    ],
)
def test_nothing_is_sent_on_a_guess(send, name, datatype, shape, tensor, message):
    server = Server(datatype, shape)
    with pytest.raises(modelprint.ModelprintError, match=message):
        send(server, name, tensor)
    assert not server.seen


@pytest.mark.parametrize("binary", [False, True])
def test_other_inputs_come_from_the_body(send, binary):
    top = {"name": "top", "datatype": "INT64", "shape": [1]}
    server = Server("BYTES", [1], binary=binary, more=[top])
    with pytest.raises(modelprint.ModelprintError, match=r"x, top.*--field"):
        send(server, "a.png")
    assert send(server, "a.png", body={"inputs": [top | {"data": [5]}]})["top"] == [5]


def test_the_url_names_a_model(send):
    assert send(Server("BYTES", [1]), "a.png", path="/v2/models/m/versions/2/", field_name="x")
    for path, message in [("/predict", "/v2/models/NAME"), ("/v2/models/other/infer", "no metadata")]:
        with pytest.raises(modelprint.ModelprintError, match=message):
            send(Server("BYTES", [1]), "a.png", path=path)


@pytest.mark.parametrize("splits", [simulated.EXACT, simulated.SWAPPED])
@pytest.mark.parametrize(
    ("output", "scores"), [("label", False), ("fc6_1", True), ("last_hidden_state", True)]
)
def test_a_check_ends_as_it_does_for_the_same_function(cli, loopback, tmp_path, splits, output, scores):
    def classify(content):
        draws = simulated.embedding(splits, 0, content)
        return [draws.gauss(0, 1) for _ in range(10)] if scores else [f"class {draws.randrange(10)}"]

    def model(values):
        pixels = 255 * (values[0].transpose(1, 2, 0) * SCALED["std"] + SCALED["mean"])
        return classify(png(pixels.round().astype(np.uint8)))

    modelprint.save(simulated.fingerprint(), tmp_path / "a.mpf")
    url = loopback(Server("FP32", [-1, 3, 8, 8], binary=True, model=model, output=output))
    flags = ["--send=kserve", "--seed=0", "--json", "--body", json.dumps({"tensor": SCALED})]
    result = cli("verify", tmp_path / "a.mpf", f"{url}/v2/models/m/infer", *flags)
    verdict = json.loads(result.stdout)["verdict"]
    assert verdict == modelprint.verify(simulated.fingerprint(), classify, seed=0).verdict
    assert (verdict == "intact") == (splits is simulated.EXACT)
