import json
import shutil

import pytest
import tiny

import modelprint
from benchmarks.weights.disguises import Disguised
from benchmarks.weights.hosting import hosting
from modelprint.methods.weights import library as bases


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def library(folders, tmp_path):
    for name in ("base", "decoy", "c1", "c2", "c3", "c4", "c5"):
        shutil.copytree(folders[name], tmp_path / "library" / name)
    return tmp_path / "library"


@pytest.mark.parametrize(
    "disguise",
    [
        lambda one: one,
        lambda one: one.rotated().permuted().with_reordered_vocabulary(),
        lambda one: one.with_neurons_permuted().with_random_embeddings(),
    ],
)
def test_the_base_is_named(library, tmp_path, cli, disguise):
    suspect = disguise(Disguised(*tiny.nudged(tiny.pair(0), 0.1))).save(tmp_path / "suspect")
    ran = cli("identify", suspect, "--library", library, "--no-known", "--json")
    found = json.loads(ran.stdout)
    assert (ran.exit_code, found["base"], found["compared"]) == (0, str(library / "base"), 7)


def test_it_says_when_none_matches(library, folders, cli):
    ran = cli("identify", folders["independent"], "--library", library, "--no-known", "--json")
    assert (ran.exit_code, json.loads(ran.stdout)["base"]) == (1, None)


def test_the_nearest_of_two_relatives_wins(library):
    tuned = tiny.nudged(tiny.pair(0), 0.15)
    tiny.saved(tuned, library / "tuned")
    result = modelprint.identify(tiny.nudged(tuned, 0.05, 1), library=library, known=False)
    assert result.base == str(library / "tuned")
    assert f"also     {library / 'base'}" in str(result)


def test_a_base_that_changes_is_sketched_again(library, folders):
    assert modelprint.identify(folders["independent"], library=library, known=False).base is None
    shutil.copy(f"{folders['independent']}/model.safetensors", library / "c1")
    assert modelprint.identify(folders["independent"], library=library, known=False).base == str(
        library / "c1"
    )


def test_public_bases_are_read_once_and_those_out_of_reach_are_counted(library, folders, monkeypatch):
    with hosting(library.parent) as hub:
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", hub.url)
        names = ["library/base", "library/c1", "library/gone", "nobody/nothing"]
        monkeypatch.setattr(bases, "shipped", lambda: [bases.Entry(name, name) for name in names])
        first, requests = modelprint.identify(folders["base"]), len(hub.requests)
        again = modelprint.identify(folders["base"])
        assert len(hub.requests) == requests
    for result in (first, again):
        assert (result.base, result.compared, list(result.skipped)) == ("library/base", 2, names[2:])
    assert "2 could not be read" in str(again)


def test_a_list_names_bases(folders, tmp_path):
    (tmp_path / "bases.txt").write_text(
        f"# ours\r\n{folders['c1']}\r\n\r\n{folders['base']}\r\n", "utf-8-sig"
    )
    assert modelprint.identify(folders["base"], library=tmp_path, known=False).base == folders["base"]


def test_a_library_that_cannot_serve_is_refused(folders, tmp_path, refused):
    arguments = ("identify", folders["base"], "--no-known")
    assert "no base" in refused(*arguments)
    assert "no folder" in refused(*arguments, "--library", tmp_path / "gone")
    assert "holds no models" in refused(*arguments, "--library", tmp_path)
    (tmp_path / "empty").mkdir()
    assert "none of the 1 bases" in refused(*arguments, "--library", tmp_path)


def test_sixty_bases_are_shipped():
    assert len(set(bases.shipped())) >= 60
