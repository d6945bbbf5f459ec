"""Engines on which other tools are reported to fail, each taken from its files to every answer.

The numbers are issues of github.com/NVIDIA/TensorRT.
"""

import json

import networkx as nx
import pytest
from engine_texts import ENGINE, NAMES, TIMES, profile_rows
from synthetic_layers import conv, layer, model, node, tensor, two_blocks

import stagemap
from stagemap import Workspace

pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning")


def timed_by_one(*layers):
    return {"Layers": list(layers), "Bindings": ["x", "y"]}, profile_rows(
        {each["Name"]: 1.0 for each in layers}
    )


def sources_of(ws, name):
    table = ws.mapping()
    return set(table.source[table.target == name].dropna())


def chain(ops):
    """A model whose nodes, called after their operators and positions, follow one another."""
    ends = ["x", *(f"t{i}" for i in range(1, len(ops))), "y"]
    return model([node(op, f"/block{i}/{op}", [ends[i]], ends[i + 1]) for i, op in enumerate(ops)])


def test_2308_an_opaque_region_opens_into_the_nodes_between_its_ends():
    region = "{ForeignNode[/block1/Exp.../block3/Tanh]}"
    engine = timed_by_one(
        layer("/block0/Relu", "Activation", ["x"], ["t1"]), layer(region, "Myelin", ["t1"], ["y"])
    )
    ws = Workspace([chain(["Relu", "Exp", "Neg", "Tanh"]), engine])
    assert sources_of(ws, region) == {"/block1/Exp", "/block2/Neg", "/block3/Tanh"}
    assert set(ws.timings().module) == {"block0", "block1", "block2", "block3"}


def test_4020_names_alone_map_to_the_source():
    ws = Workspace([two_blocks(), {"Layers": NAMES}, profile_rows()])
    assert sources_of(ws, NAMES[0]) == {"/net/a/conv/Conv", "/net/a/act/Relu"}
    assert "(unattributed)" not in set(ws.timings().module)


def test_3585_bookkeeping_layers_go_through_every_table_and_the_page(tmp_path):
    engine = timed_by_one(
        layer("[trainStation1]", "TrainStation", [], []),
        layer("entry^bb^signal^1_myl1_0", "signal", [], []),
        layer("entry^bb^wait^1_myl1_1", "wait", [], []),
        layer("__myl_ReluExp_myl1_2", "kgen", ["x"], ["y"], ["/block0/Relu", "/block1/Exp"]),
    )
    ws = Workspace([chain(["Relu", "Exp"]), engine])
    assert list(ws.mapping().query("source.isna()").kind) == ["inserted"] * 3
    assert ws.timings()[["time_ms", "overhead_ms"]].sum().tolist() == pytest.approx([4.0, 3.0])
    assert len(ws.work()) == 4
    ws.findings()
    ws.to_html(tmp_path / "page.html")


def test_2779_raw_control_characters_do_not_cost_the_citations():
    text = json.dumps(ENGINE).replace("\\u001e", "\x1e")
    with pytest.raises(json.JSONDecodeError):
        json.loads(text)
    ws = Workspace([two_blocks(), text, profile_rows()])
    assert set(ws.mapping().dropna(subset="source").confidence) == {"recorded"}
    assert ws.timings().time_ms.sum() == pytest.approx(sum(TIMES.values()))


def test_4724_a_layer_with_endless_metadata_maps_and_is_drawn(tmp_path):
    source = chain(["Neg", "Exp"] * 400)
    cited = [each.name for each in source.graph.node]
    fused = layer("__myl_NegExpEtc_myl0_0", "kgen", ["x"], ["y"], cited)
    assert len(fused["Metadata"]) > 16_384
    ws = Workspace([source, timed_by_one(fused)])
    assert sources_of(ws, fused["Name"]) == set(cited)
    ws.to_html(tmp_path / "page.html")


def test_4249_reading_one_slice_of_a_concat_before_the_rest_is_written_makes_no_cycle():
    half = tensor("cat", shape=(1, 16, 16, 16))
    engine, _ = timed_by_one(
        conv("first", "x", half), conv("peek", half, "t"), conv("second", "t", half), conv("all", "cat", "y")
    )
    edges = {(source, target) for source, target, _ in stagemap.load(engine).edges.values}
    assert edges == {("first", "peek"), ("peek", "second"), ("first", "all"), ("second", "all")}


@pytest.mark.parametrize("name", ["controlnet-plugins/layers.json", "metric3d-v2-fp32/report.json"])
def test_4249_real_engines_with_elided_concats_have_no_cycle(corpus, name):
    assert nx.is_directed_acyclic_graph(stagemap.load(corpus / "tensorrt" / name).to_networkx())
