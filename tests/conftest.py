import pytest
import tiny
from hypothesis import settings
from typer.testing import CliRunner

import modelprint
from modelprint.cli.main import app

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """Independent tiny models on disk: a base, a decoy, five controls and a stranger."""
    root = tmp_path_factory.mktemp("models")
    names = ["base", "decoy", "c1", "c2", "c3", "c4", "c5", "stranger"]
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
        (line,) = [line for line in result.stderr.splitlines() if not line.endswith("...")]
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
