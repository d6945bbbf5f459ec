"""The chance that a link is true, and the time that rests on doubtful links."""

from pathlib import Path

import pytest
from sketches import Mapped, engine, model

import stagemap
from stagemap import Workspace, examples
from stagemap.mapping import fitted

NET = """
    stem = Conv(x, w, name="/stem/Conv"); a = Erf(stem, name="/act/Erf"); dropped = Dropout(a)
    head = Conv(dropped, v, name="/head/Conv")
"""
REPLACED = NET.replace('Erf(stem, name="/act/Erf")', "Own(stem, name='own', domain='own')")
# Only its place tells what the plugin does.
LAYERS = """
    A = Convolution(x, name="stem", cites="/stem/Conv")
    P = PluginV2(A, name="plugin")
    B = Convolution(P, name="head", cites="/head/Conv")
"""
PROFILE = [{"count": 10}] + [
    {"name": name, "timeMs": 10 * ms, "averageMs": ms, "medianMs": ms, "percentage": 0}
    for name, ms in (("stem", 1.0), ("plugin", 2.0), ("head", 4.0))
]


def by_pair(table):
    return table.dropna(subset=["source", "target"]).set_index(["source", "target"]).probability


@pytest.mark.parametrize("name", examples.NAMES)
def test_every_link_has_one_and_no_other_row(name):
    table = stagemap.example(name).mapping()
    linked = table.source.notna() & table.target.notna()
    assert table.probability[linked].notna().all()
    assert table.probability[linked].between(0, 1).all()
    assert table.probability[~linked].isna().all()


def test_a_record_is_sure_and_a_guess_is_not():
    m = Mapped(model(NET), engine(LAYERS))
    assert m.link("stem", "A").probability == 1
    assert 0.2 < m.link("a", "P").probability < 0.9
    assert m.table[m.table.source == "dropped"].probability.isna().tolist() == [True]


def test_uncertain_time_is_that_of_the_doubtful_links():
    table = Workspace([model(NET), engine(LAYERS), PROFILE]).timings().set_index("module")
    assert table.time_ms.to_dict() == pytest.approx({"stem": 1, "act": 2, "head": 4})
    assert table.uncertain_ms.to_dict() == pytest.approx({"stem": 0, "act": 2, "head": 0})


def test_probabilities_multiply_along_a_composed_link():
    stages = {"a": model(NET), "b": model(REPLACED), "c": engine(LAYERS)}
    ws = Workspace(stages, parents={"b": "a", "c": "b"})
    first, second = (
        by_pair(ws.mapping("a", "b"))["/act/Erf", "own"],
        by_pair(ws.mapping("b", "c"))["own", "plugin"],
    )
    assert max(first, second) < 0.9
    assert by_pair(ws.mapping("a", "c"))["/act/Erf", "plugin"] == pytest.approx(first * second, abs=1e-4)
    assert by_pair(ws.mapping("c", "a"))["plugin", "/act/Erf"] == pytest.approx(first * second, abs=1e-4)


def test_a_bundle_keeps_them(tmp_path):
    ws = Workspace([model(NET), engine(LAYERS), PROFILE])
    ws.save(tmp_path / "run.stagemap")
    again = stagemap.open(tmp_path / "run.stagemap")
    assert by_pair(again.mapping()).to_dict() == by_pair(ws.mapping()).to_dict()
    assert again.timings().uncertain_ms.sum() == pytest.approx(2)


def test_a_version_1_bundle_has_none():
    ws = stagemap.open(Path(__file__).parents[1] / "document/bundle" / "version1.stagemap")
    assert ws.mapping().probability.isna().all()
    assert ws.timings().uncertain_ms.isna().all()


def test_below_the_floor_the_answer_is_unknown(monkeypatch):
    """No small graph gives so poor a link, so one rule is made to look hopeless."""
    monkeypatch.setitem(fitted.RULES["kernels"], "gap_between_links", -10.0)
    m = Mapped(model(NET), engine(LAYERS))
    assert m.groups == {"A": "stem", "B": "head"}
    assert m.unknown == {"a", "P"}
    assert m.why("a", "P").startswith("Not linked, as it is too unlikely")


def test_a_mask_that_was_merged_composes_to_its_own_block():
    """Through the one merged node, a path leads from every block's mask to every block's kernel."""
    blocks, source, merged, layers = range(12), [], ["m = Neg(mask)"], []
    for n in blocks:
        before = f"s{n - 1}" if n else "x"
        product = f"p{n} = MatMul({before}, w{n})"
        source += [product, f"m{n} = Neg(mask)", f"s{n} = Add(p{n}, m{n})"]
        merged += [product, f"s{n} = Add(p{n}, m)"]
        layers += [f"p{n} = gemm({before}, cites='p{n}')", f"s{n} = __myl_NegAdd(p{n}, mask, cites='m s{n}')"]
    stages = {
        name: build("\n".join(lines), inputs="x mask")
        for name, build, lines in (("a", model, source), ("b", model, merged), ("c", engine, layers))
    }
    table = Workspace(stages, parents={"b": "a", "c": "b"}).mapping("a", "c")
    masks = table[table.source_op == "Neg"]
    assert sorted(zip(masks.source, masks.target, strict=True)) == sorted(
        (f"m{n}", f"__myl_NegAdd_myl0_{2 * n + 1}") for n in blocks
    )
