import gc
import shutil
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import tiny
from hypothesis import settings
from transformers import AutoTokenizer
from typer.testing import CliRunner

import modelprint
from benchmarks.lineage import gguf_export, zoo
from benchmarks.servers import answering
from modelprint.cli.main import app

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Closing a model runs the garbage collector, which need not walk the libraries each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """Independent tiny models on disk: a base, a decoy, five controls and one more."""
    root = tmp_path_factory.mktemp("models")
    names = ["base", "decoy", "c1", "c2", "c3", "c4", "c5", "independent"]
    return {name: tiny.saved(tiny.pair(seed), root / name) for seed, name in enumerate(names)}


@pytest.fixture(scope="session")
def quick(folders):
    """Arguments for a fingerprint that takes a few seconds."""
    controls = [folders[f"c{number}"] for number in range(1, 6)]
    options = modelprint.LoadOptions("cpu", "float32")
    return {"controls": controls, "decoys": [folders["decoy"]], "probes": 16, "steps": 4, "options": options}


@pytest.fixture(scope="session")
def tiny_file(folders, quick, tmp_path_factory):
    path = tmp_path_factory.mktemp("fingerprints") / "tiny.mpf"
    modelprint.fingerprint(folders["base"], path, seed=1, **quick)
    return path


@pytest.fixture(scope="session")
def tiny_print(tiny_file):
    return modelprint.load(tiny_file)


@pytest.fixture
def cli():
    return lambda *arguments: CliRunner().invoke(app, [str(argument) for argument in arguments])


@pytest.fixture
def refused(cli, monkeypatch):
    """Run a command that must fail with one line on stderr, and return that line."""
    monkeypatch.delenv("MODELPRINT_DEBUG", raising=False)

    def run(*arguments):
        result = cli(*arguments)
        assert result.exit_code == 2, result.output
        assert result.stdout == ""
        (line,) = [
            line
            for line in result.stderr.splitlines()
            if not line.endswith("...") and not line.startswith(("The server", "Expect about"))
        ]
        assert line.startswith("error: ")
        assert not line.startswith("error: unexpected")
        return line

    return run


class Notes(modelprint.Reporter):
    def __init__(self):
        self.text = ""

    def note(self, message):
        self.text += message + "\n"


@pytest.fixture
def notes():
    return Notes()


@pytest.fixture
def smol(tmp_path):
    """A stored fingerprint of SmolLM2-135M, copied so that its ledger stays out of the repository."""
    return Path(shutil.copy(Path(__file__).parent / "fixtures" / "lineage-v1.mpf", tmp_path))


@pytest.fixture
def serving():
    """Run a socket server until the test ends, and return its host and port."""
    servers = []

    def start(server):
        servers.append(server)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return f"127.0.0.1:{server.server_address[1]}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def loopback(serving):
    """Start a server, and return its URL. `reply(request)` gives (status, text, extra headers)."""

    def start(reply):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, text, extra = reply(self)
                with suppress(ConnectionError):  # the client may have given up
                    self.send_response(status)
                    for name, value in extra.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(text.encode())

            def do_GET(self):
                self.do_POST()

            def log_message(self, *_):
                pass

        return "http://" + serving(ThreadingHTTPServer(("127.0.0.1", 0), Handler))

    return start


@pytest.fixture(scope="session")
def gguf_files(tmp_path_factory):
    """SmolLM2-135M-Instruct, quantised by llama.cpp."""
    if not (shutil.which("llama-quantize") and shutil.which("llama-server")):
        pytest.skip("llama.cpp's llama-quantize and llama-server are not on the PATH")
    folder, name = tmp_path_factory.mktemp("gguf"), "HuggingFaceTB/SmolLM2-135M-Instruct"
    gguf_export.export(zoo.Zoo.load(name), AutoTokenizer.from_pretrained(name), folder / "f16.gguf")
    files = {recipe: folder / f"{recipe}.gguf" for recipe in ("Q8_0", "Q4_K_M")}
    for recipe, path in files.items():
        gguf_export.quantise(folder / "f16.gguf", path, recipe)
    return files


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """OpenSSL's timestamp authority on loopback, under a root of its own, and an author's key."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on the PATH")
    folder, requests = tmp_path_factory.mktemp("authority"), []

    def openssl(arguments, given=None):
        command = ["openssl", *arguments.split()]
        return subprocess.run(command, cwd=folder, input=given, capture_output=True, check=True).stdout

    def reply(_, request):
        requests.append(request)
        (folder / "query").write_bytes(request)
        return 200, openssl("ts -reply -config tsa.cnf -section tsa -queryfile query")

    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    openssl(f"{new} -subj /CN=Root -keyout root.key -out root.pem")
    uses = "-addext extendedKeyUsage=critical,timeStamping -addext basicConstraints=CA:FALSE"
    openssl(f"{new} -subj /CN=Clock -keyout tsa.key -out tsa.pem -CA root.pem -CAkey root.key {uses}")
    openssl("genpkey -algorithm ED25519 -out author.key")
    openssl("pkey -in author.key -pubout -out author.pub")
    (folder / "tsa.cnf").write_text(
        "[tsa]\nserial=serial\nsigner_cert=tsa.pem\nsigner_key=tsa.key\nsigner_digest=sha256\n"
        "default_policy=1.2.3.4\ndigests=sha256\ness_cert_id_alg=sha256\n"
    )
    with answering(reply) as url:
        files = {"root": "root.pem", "key": "author.key", "public": "author.pub"}
        yield SimpleNamespace(
            url=url, requests=requests, **{name: folder / one for name, one in files.items()}
        )
