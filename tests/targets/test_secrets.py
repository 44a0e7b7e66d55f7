import base64
import html
import json
import random
import re
import string
import zipfile
from urllib.parse import quote, quote_plus

import pytest
import simulated
from hypothesis import given
from hypothesis import strategies as st
from stand_in import StandIn

import modelprint
from modelprint.core.request import is_url
from modelprint.targets.client import public_name
from modelprint.targets.secrets import Secrets, hidden, shown

KEY = "sk-Zq81xT0vLm42Ab9c"
AWKWARD = 'open/se+same="&<x>é'


def b64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    "route",
    [
        "/v1/chat/completions",
        "/classify",
        "/openai/deployments/gpt-4o/chat/completions",
        "/models/resnet-50",
        "/predictions/densenet161",
        "/v1beta/models/gemini-2.5-flash:generateContent",
        "/v1alpha1/models/facebook/wav2vec2-base-960h",
        "/models/HuggingFaceTB/SmolLM2-135M-Instruct/",
        "/models/Mixtral-8x7B-Instruct-v0.1",
        "/ai/run/@cf/claude-3-5-sonnet-20241022",
    ],
)
@pytest.mark.parametrize("host", ["example.com", "vllm:8000", "[::1]:80"])
def test_routes_stay_readable(host, route):
    url = f"https://user:pass@{host}{route}?to=a@b#part"
    assert public_name(url) == shown(url) == f"https://{host}{route}"


@pytest.mark.parametrize(
    "segment",
    [
        KEY,
        "sk-abc123",
        "bot123:ABC",
        "deadbeef",
        "my-secret",
        "1234567890",
        "key=x",
        "TOPSECRETVALUE",
        "a%2Fb",
    ],
)
def test_a_key_in_the_path_is_hidden(segment):
    assert public_name(f"http://host/v1/{segment}/chat") == "http://host/v1/[hidden]/chat"


@pytest.mark.parametrize(
    "alphabet",
    [
        string.hexdigits[:16],
        string.ascii_letters,
        string.ascii_lowercase,
        string.ascii_letters + "0123456789-_",
    ],
)
@pytest.mark.parametrize("length", [20, 32, 64])
def test_random_keys_are_known_by_their_look(alphabet, length):
    rng = random.Random(0)
    keys = ["".join(rng.choices(alphabet, k=length)) for _ in range(300)]
    assert [key for key in keys if key in public_name(f"http://host/{key}")] == []


@pytest.mark.parametrize(
    "location",
    [
        "host/v1?key=opensesame",
        "host?opensesame",
        "user:opensesame@host/v1",
        "opensesame@host/v1",
        "opensesame@example.com",
        "user:open/opensesame@host/v1",
        "http://user:opensesame/x@host/v1",
        "http://opensesame/x@host/v1",
        "http://user:opensesame?x@host/v1",
        "http://user:a@opensesame@host:port/v1",
        "http://user:opensesame",
        "http://[bad/v1?key=opensesame",
        "http://host/v1#opensesame",
        "http://host/token/opensesame/v1",
        "htp://opensesame@host",
        "http:/host/v1?key=opensesame",
        " http://host/v1 opensesame",
        "<http://host/v1?key=opensesame>",
        "https://opensesame@huggingface.co/datasets/a/b?token=opensesame",
        f"example.com/{KEY}",
        f"localhost:8000/v1/{KEY}",
        f"host/v1/{KEY}/chat",
        f"host/v1?key={KEY * 300}"[:5000],
        KEY,
    ],
    ids=lambda location: location[:50],
)
def test_no_mistyped_target_shows_its_key(location, smol, refused):
    key = KEY if KEY in location else "opensesame"
    assert key not in shown(location)
    assert key not in hidden(f"{location} or {location!r} failed", location)
    if not is_url(location):
        assert key not in refused("verify", smol, location)


@pytest.mark.parametrize(
    "location",
    [
        "gpt2",
        "gpt2@refs/pr/1",
        "owner/model@0123456789abcdef0123456789abcdef01234567",
        "owner/a1b2c3d4e5f6@v1.0",
        "owner/model-GGUF/model.Q4_K_M.gguf@main",
        "model.Q4_K_M.gguf",
        "answers.csv",
        "runs/3f9a8c7d6e5b/model.gguf",
        "./runs/3f9a8c7d6e5b",
        "/data/me@work/3f9a8c7d6e5b",
        "~/what?",
        r"C:\models\base",
        "py:app:classify",
    ],
)
def test_models_and_files_keep_their_names(location):
    assert shown(location) == location
    assert hidden(f"{location} failed", location) == f"{location} failed"


@given(st.lists(st.sampled_from([*"/:@?#=&[]%. \0é\udc80", "http://", "host", "hf.co", KEY])).map("".join))
def test_any_text_has_a_name(location):
    assert isinstance(shown(location), str)
    assert isinstance(hidden(location, location), str)


@pytest.mark.parametrize("location", ["localhost:8000", "10.0.0.1/v1", "api.example.com", "host/v1?key=K"])
def test_a_host_without_a_scheme_is_told_to_add_one(smol, refused, location):
    assert "http://" in refused("verify", smol, location)


@pytest.mark.parametrize(
    "spell",
    [
        str,
        str.upper,
        quote,
        quote_plus,
        html.escape,
        lambda key: html.escape(html.escape(key)),
        lambda key: quote(quote(key, safe=""), safe=""),
        lambda key: key.replace("+", " "),
        lambda key: json.dumps(key)[1:-1].replace("/", "\\/"),
        lambda key: "".join(f"\\u{ord(char):04X}" for char in key),
        lambda key: "".join(f"&#{ord(char)};" for char in key),
        lambda key: key.encode().hex(),
        b64,
        lambda key: b64(f"x{key}yz"),
        lambda key: b64(f"xy{key}z"),
    ],
)
def test_an_echo_is_hidden_in_any_spelling(spell):
    secrets = Secrets(f"http://host/?token={quote(AWKWARD, safe='')}")
    echo = spell(AWKWARD)
    assert re.fullmatch(r"%2F \S{0,3}\[hidden\]\S{0,6} &lt;", secrets.message(f"%2F {echo} &lt;"))
    for reply in (echo, json.dumps({"sent": echo}), json.dumps([json.dumps({echo: 1})])):
        assert "[hidden]" in secrets.reply(reply)
    assert json.loads(secrets.reply(json.dumps({"sent": echo, "label": "cat"})))["label"] == "cat"


def test_a_key_that_is_cut_short_is_hidden():
    assert Secrets("http://host", key=KEY + "Xy7" * 9).message(f"bad key {KEY}...") == "bad key [hidden]..."


@pytest.mark.parametrize("frame", ["{}", "data: {}\n\ndata: [DONE]\n"])
def test_an_honest_reply_is_not_changed(frame):
    secrets = Secrets(
        "http://user:null@host/models/resnet-50?output=probabilities&deployment=gpt-4o-mini&key=logprobs",
        {"X-Task": "classification", "X-Token": "12345678"},
        key="test",
    )
    reply = {"probabilities": [0.12345678], "model": "gpt-4o-mini", "label": "classification", "user": None}
    reply |= {"logprobs": {"test": -1, " latest": -2}, "text": "a contest\nest", "served": "resnet-50"}
    text = frame.format(json.dumps(reply))
    assert secrets.reply(text) == text


def test_a_failure_loses_every_value():
    secrets = Secrets("http://host/?tenant=opensesame", {"X-Executor": "blue-whale"})
    assert secrets.reply("no opensesame or blue-whale", failed=True) == "no [hidden] or [hidden]"
    assert secrets.reply('{"error": "no opensesame"}') == '{"error": "no [hidden]"}'
    assert secrets.reply('{"url": "/?tenant=opensesame"}') == '{"url": "/?[hidden]"}'


def test_a_field_that_the_query_names_is_still_read(loopback):
    answer = simulated.application(simulated.INTACT, 0)
    url = loopback(lambda request: (200, json.dumps({"prediction": answer(request.body)}), {}))
    assert modelprint.verify(simulated.fingerprint(), url + "/?output=prediction", seed=0).verdict == "intact"


PLACES = {
    "user": (f"{KEY}@HOST/v1", []),
    "password": (f"me:{KEY}@HOST/v1", []),
    "query": (f"HOST/v1?k={KEY}", []),
    "header": ("HOST/v1", [f"--header=X-Mine: {KEY}"]),
    "cookie": ("HOST/v1", [f"--header=Cookie: a={KEY}; b=c"]),
    "basic": ("HOST/v1", [f"--header=Authorization: Basic {b64(f'me:{KEY}')}"]),
    "variable": ("HOST/v1", []),
    "path": (f"HOST/{KEY}/v1", []),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_server_that_echoes_everything_leaks_nothing(cli, refused, smol, loopback, monkeypatch, place):
    if place == "variable":
        monkeypatch.setenv("MODELPRINT_API_KEY", KEY)
    server, statuses = StandIn(modelprint.load(smol)), []

    def echoing(request):
        sent = f"{KEY} {request.path} {request.headers['Authorization']} {request.headers['Cookie']}"
        request.path = request.path.removeprefix(f"/{KEY}")
        status, text, extra = server(request)
        reply = {"detail": sent} if statuses else json.loads(text or "{}") | {"sent": sent}
        return next(iter(statuses), status), json.dumps(reply), extra

    location, flags = PLACES[place]
    url = "http://" + location.replace("HOST", loopback(echoing).removeprefix("http://"))
    record, page = smol.with_name("record.mpr"), smol.with_name("page.html")
    result = cli("verify", smol, url, "--json", "--record", record, *flags)
    assert result.exit_code == cli("report", record, "-o", page).exit_code == 0
    statuses.append(401)
    outputs = [result.output, refused("verify", smol, url, *flags)]
    outputs += [zipfile.ZipFile(record).read("record.json").decode(), page.read_text()]
    for secret in (KEY, b64(f"{KEY}:"), b64(f"me:{KEY}")):
        assert secret not in "".join(outputs)
