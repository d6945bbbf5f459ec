"""The scorer's arithmetic, on answers that are written out here."""

from dataclasses import replace
from pathlib import Path

import onnx
import pytest

from evaluation import scoring, suites
from evaluation.case import LinkCase, TimeCase
from evaluation.scoring import Claim, Result, Share

FUSED = {("conv", "layer"), ("relu", "layer"), ("pool", "other")}
CASE = LinkCase(
    run="tensorrt",
    architecture="made-up",
    name="made-up",
    group="made-up",
    source=Path(),
    second=Path(),
    truth=frozenset(FUSED),
    sources=frozenset({"conv", "relu", "pool"}),
    targets=frozenset({"layer", "other"}),
    operators={"conv": "Conv", "relu": "Relu", "pool": "MaxPool", "view": "Reshape", "product": "MatMul"},
)


@pytest.mark.parametrize(
    ("links", "right", "wrong"),
    [
        (FUSED, Share(5, 5), Share(0, 3)),
        (set(), Share(0, 5), Share(0, 0)),
        (FUSED - {("relu", "layer")}, Share(3, 5), Share(0, 2)),
        (FUSED | {("relu", "other")}, Share(3, 5), Share(1, 4)),
        (FUSED | {("view", "other")}, Share(5, 5), Share(0, 3)),
    ],
)
def test_a_node_is_right_only_with_exactly_its_counterparts(links, right, wrong):
    result = scoring.judge_links(CASE, links)
    assert (result.right, result.wrong) == (right, wrong)
    assert len(result.mistakes) == right.whole - right.part


def test_complete_truth_also_judges_a_link_to_a_constant():
    case = replace(CASE, idle_sources=frozenset({"view"}))
    assert scoring.judge_links(case, FUSED | {("view", "other")}).wrong == Share(1, 4)


def test_a_finer_answer_is_right_only_in_coarse_truth():
    group = frozenset((a, b) for a in ("conv", "relu") for b in ("layer", "other"))
    finer = {("conv", "layer"), ("relu", "other")}
    assert scoring.judge_links(replace(CASE, truth=group, coarse=True), finer).right == Share(4, 4)
    assert scoring.judge_links(replace(CASE, truth=group), finer).right == Share(0, 4)


def test_a_product_cannot_be_placed_by_calling_it_removed():
    assert scoring.judge_links(CASE, FUSED, removed={"view", "product"}).placed == Share(4, 5)


def test_a_large_group_counts_no_more_than_a_small_one():
    large, small = (
        Result(CASE, Share(100, 100), Share()),
        Result(replace(CASE, group="b"), Share(0, 1), Share()),
    )
    assert scoring.mean([large, small]).right == 0.5


def test_bands_of_probability():
    claims = [Claim("matched", 0.995, True), Claim("matched", 0.9, False), Claim("inferred", None, True)]
    results = [Result(CASE, Share(), Share(), claims=claims)]
    assert scoring.sure_links(results) == (Share(2, 3), Share(1, 2))
    assert scoring.false_by_level(results) == {
        "confidence inferred": Share(0, 1),
        "confidence matched": Share(1, 2),
        "probability 0.9 to 0.99": Share(1, 1),
        "probability 0.99 to 1": Share(0, 1),
    }


def test_time_on_another_module_is_wrong(cases, tmp_path):
    model = cases / "export" / "convnet" / "legacy.onnx"
    true, found = tmp_path / "true.csv", tmp_path / "found.csv"
    true.write_text("name,time_ms\n/conv1/Conv,3\n/conv2/Conv,1\n")
    found.write_text("name,time_ms\n/conv1/Conv,2\n/conv2/Conv,2\n")
    case = TimeCase(
        run="time", architecture="", name="", group="", files=(model, found), reference=(model, true)
    )
    result = scoring.score_time(case)
    assert (result.right.value, result.wrong.value) == pytest.approx((0.75, 0.25))


@pytest.mark.parametrize("run", ["tensorrt-blind", "tensorrt-names"])
@pytest.mark.parametrize("suite", ["wide", "synthetic"])
def test_a_run_hides_the_metadata_that_is_its_truth(run, suite, tmp_path):
    found = list(suites.link_cases(run, suite, tmp_path, only=["centernet"]))
    assert len(found) >= 4
    for case in found:
        assert case.truth and "ONNX Layer" not in case.second.read_text()


def test_a_blind_export_keeps_no_name(tmp_path):
    case = next(suites.link_cases("export-blind", "small", tmp_path, only=["convnet"]))
    assert b"conv1" not in case.second.read_bytes()
    assert {target for _, target in case.truth} <= {node.name for node in onnx.load(case.second).graph.node}
