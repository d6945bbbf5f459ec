"""What holds for any mapping, on random synthetic networks and on the bundled examples."""

import os
import subprocess
import sys
from itertools import permutations

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from links import assert_invariants, links
from random_graphs import pair, shuffled

import stagemap
from stagemap import Workspace, examples

seeds = st.integers(0, 2**32)


@given(seeds)
def test_random_fusions_and_splits_are_recovered(seed):
    a, b, truth = pair(seed)
    ws = Workspace([a, b])
    assert links(ws.mapping()) == truth
    assert_invariants(ws)


@given(seeds, seeds)
@pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")
def test_invariants_hold_between_any_networks(seed, other):
    a, b, _ = pair(seed, 8)
    assert_invariants(Workspace([a, b, pair(other, 8)[1]]), 1, 2)


@pytest.mark.parametrize("name", examples.NAMES)
def test_invariants_hold_between_any_two_stages_of_an_example(name):
    ws = stagemap.example(name)
    for a, b in permutations(range(len(ws)), 2):
        assert_invariants(ws, a, b)
        assert links(ws.mapping(a, b)) == {(s, t) for t, s in links(ws.mapping(b, a))}


@pytest.mark.parametrize("seed", range(4))
def test_shuffling_independent_nodes_changes_no_link(seed):
    folder = examples.folder("precisions")
    a, b = (onnx.load(folder / name) for name in ("qdq.onnx", "int8.onnx"))
    mixed = [shuffled(a, seed), shuffled(b, seed + 1)]
    assert list(mixed[0].graph.node) != list(a.graph.node)
    assert links(Workspace(mixed).mapping()) == links(Workspace([a, b]).mapping())


@pytest.mark.parametrize("case", ["bert", "llama"])
def test_shuffling_a_transformer_changes_no_link(cases, case):
    program, model = cases / "export" / case / "model.pt2", onnx.load(cases / "export" / case / "ort.onnx")
    assert links(Workspace([program, shuffled(model, 0)]).mapping()) == links(
        Workspace([program, model]).mapping()
    )


def test_results_do_not_depend_on_the_hash_seed():
    code = (
        "import stagemap\n"
        "for name in ('resnet-int8', 'precisions'):\n"
        "    ws = stagemap.example(name)\n"
        "    print(ws.mapping().to_csv(), ws.mapping('fp32', 'int8').to_csv(), ws.findings().to_csv())"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    )
    assert b"fused" in first
    assert first == second
