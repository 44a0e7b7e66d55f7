"""The HTML report, in a real browser."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import simulated
from made_up import Embedder, Talker
from playwright.sync_api import sync_playwright
from stand_in import StandIn

import modelprint
from modelprint.core.documents import load_record
from modelprint.media import files as media
from modelprint.media.spec import InputSpec
from modelprint.methods.twins.schema import Pair

FIXTURES = Path(__file__).parents[1] / "fixtures"
HOSTILE = "<script>document.title='x'</script><img src=x onerror=alert()>\x1b[2J\u202e" + "W" * 200


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Open a record's page, and check what must hold for every page."""

    def run(record, width=1100, **arguments):
        modelprint.report(record, tmp_path / "report.html", overwrite=True, **arguments)
        page, fetched = browser.new_page(viewport={"width": width, "height": 800}), []
        page.on("request", lambda request: fetched.append(request.url.split(":")[0]))
        page.goto((tmp_path / "report.html").as_uri())
        assert [scheme for scheme in fetched if scheme != "data"] == ["file"]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("script").count() == 0
        return page

    return run


@pytest.mark.parametrize("width", [1100, 360])
@pytest.mark.parametrize("verdict", ["derived", "not-detected", "inconclusive", "intact", "tampered"])
def test_each_verdict(show, smol, loopback, tmp_path, verdict, width):
    made = modelprint.load(smol)
    arguments = {
        "derived": lambda: (made, loopback(StandIn(made))),
        "not-detected": lambda: (made, loopback(StandIn(made, related=False))),
        "inconclusive": lambda: (simulated.fingerprint(), lambda _: 1 / 0),
        "intact": lambda: (simulated.fingerprint(), simulated.application(simulated.INTACT, 0)),
        "tampered": lambda: (simulated.fingerprint(), simulated.swapped),
    }[verdict]()
    modelprint.verify(*arguments, record=tmp_path / "record")
    page = show(tmp_path / "record", width)
    assert page.inner_text(".verdict") == verdict
    assert (page.locator("polyline").count() > 0) == (verdict != "inconclusive")


def test_an_old_record_shows_both_verdicts_and_the_controls_that_it_lacks(show):
    page = show(FIXTURES / "residual-v1.mpr")
    assert page.inner_text(".verdict") == "inconclusive"
    assert "not-detected" in page.inner_text(".recorded")
    text = show(FIXTURES / "lineage-v1.mpr").inner_text("body")
    assert "lacks the positive controls" in text
    assert "sets the p-value" in text


def test_pictures_lie_side_by_side_and_print(show):
    page = show(FIXTURES / "integrity-v1.mpr")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    left, right = (page.locator("img").nth(side).bounding_box() for side in (0, 1))
    assert (left["y"], left["x"] < right["x"]) == (right["y"], True)
    assert page.pdf().startswith(b"%PDF")


def test_the_table_of_exact_pairs_can_be_read_on_a_phone(show):
    assert show(FIXTURES / "v2" / "scores.mpr", 360).locator("td").first.bounding_box()["width"] > 80


def test_audio_plays(show, tmp_path):
    spec, rng = (
        InputSpec(modality="speech", size=8000, crop=8000, sample_rate=16000),
        np.random.default_rng(0),
    )
    clips = [media.encode(rng.uniform(-0.1, 0.1, 8000), spec) for _ in range(4)]
    pairs = [Pair(kind="sensitive", files=(clip, clip)) for clip in clips]
    made = simulated.fingerprint().model_copy(update={"input": spec, "pairs": pairs})
    modelprint.verify(made, lambda clip: f"word{clip[-1]}", record=tmp_path / "record")
    page = show(tmp_path / "record")
    page.locator("audio").first.evaluate("audio => { audio.muted = true; return audio.play(); }")
    assert page.locator("audio").first.evaluate("audio => audio.duration") == 0.5


@pytest.mark.parametrize("name", ["lineage-v1.mpr", "integrity-v1.mpr"])
def test_the_probes_can_be_left_out(show, name):
    made = load_record(FIXTURES / name)[1]
    secret = made.probes[0].prompt if made.kind == "lineage" else "base64,"
    assert secret in show(FIXTURES / name).content()
    assert secret not in show(FIXTURES / name, probes=False).content()


def test_markup_in_names_and_labels_stays_text(show, tmp_path, cli):
    made = simulated.fingerprint()
    made = made.model_copy(update={"encoder": made.encoder.model_copy(update={"name": HOSTILE})})
    modelprint.verify(made, lambda file: f"{simulated.swapped(file)} {HOSTILE}", record=tmp_path / "record")
    text = show(tmp_path / "record", 360).inner_text("body")
    for output in (text, cli("report", tmp_path / "record").stdout):
        assert "<script>document.title" in output
        assert not {"\x1b", "\u202e"} & set(output)


@pytest.mark.parametrize("width", [1100, 360])
def test_pins_and_their_timeline(show, browser, loopback, tmp_path, width):
    url = f"{loopback(talker := Talker(lists=False, noise=0))}/v1"
    pin, history = modelprint.pin(url, seed=0), tmp_path / "history"
    modelprint.watch(pin, url, history)
    talker.become(lists=False, notice=HOSTILE.replace(" ", ""), rounded=0.3)
    modelprint.watch(pin, [url, "http://127.0.0.1:1/v1"], history)
    modelprint.verify(pin, url, record=tmp_path / "talk")
    assert show(tmp_path / "talk", width).inner_text(".verdict") == "changed"
    assert "verse" not in show(tmp_path / "talk", width, probes=False).content()

    vectors = modelprint.pin(Embedder().embed, seed=0)
    modelprint.verify(vectors, Embedder(lower_case=False).embed, record=tmp_path / "vectors")
    assert show(tmp_path / "vectors", width).locator("td.differs").count() == 1

    modelprint.timeline(history, tmp_path / "timeline.html")
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto((tmp_path / "timeline.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert "which began between" in page.inner_text("main")
    assert [page.locator(f".days .found-{name}").count() for name in ("same", "changed", "error")] == [
        1,
        1,
        1,
    ]
