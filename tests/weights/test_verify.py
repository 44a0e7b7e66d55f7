import pytest
import tiny
import torch

import modelprint
from benchmarks.weights.disguises import Disguised


@pytest.fixture(scope="module")
def dodger(tmp_path_factory):
    """The base under a new head, so that it gives none of the probes' words."""
    network, words = tiny.pair(0)
    with torch.no_grad():
        network.lm_head.weight.copy_(tiny.pair(9)[0].lm_head.weight)
    return Disguised(network, words).rotated().permuted().save(tmp_path_factory.mktemp("dodger"))


def test_weights_find_what_dodges_the_probes(tiny_print, dodger):
    result = modelprint.verify(tiny_print, dodger)
    assert (result.verdict, result.weights.test) == ("derived", "search")
    assert result.scores.suspect < result.scores.threshold


def test_an_explicit_access_keeps_to_behaviour(tiny_print, dodger):
    result = modelprint.verify(tiny_print, dodger, access="full")
    assert (result.verdict, result.weights) == ("not-detected", None)


def test_both_tests_share_one_alpha(tiny_print, folders):
    both, probes = (
        modelprint.verify(tiny_print, folders["independent"], access=one) for one in (None, "full")
    )
    assert (both.verdict, both.weights.verdict) == ("not-detected", "not-detected")
    assert both.scores.threshold > probes.scores.threshold


def test_a_record_replays_and_its_page_has_the_layer_map(tiny_file, dodger, tmp_path):
    result = modelprint.verify(tiny_file, dodger, record=tmp_path / "check.mpr")
    assert modelprint.report(tmp_path / "check.mpr", tmp_path / "page.html") == result
    assert (tmp_path / "page.html").read_text().count("<line ") == 2


def test_a_scan_uses_weights(tiny_print, dodger, folders):
    rows = modelprint.scan(tiny_print, [dodger, folders["independent"]])
    assert [row.verdict for row in rows] == ["derived", "not-detected"]
