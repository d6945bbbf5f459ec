"""Two engines of one program are parts of a build, and no alternatives. The engines are synthetic."""

import pytest
import synthetic_layers as made

from stagemap import StagemapWarning, Workspace
from stagemap.cli import main


@pytest.fixture
def sources(tmp_path):
    """A model, an engine for all of it, and an engine for each of its halves."""
    halves = {}
    for block, ms in (("a", 1.0), ("b", 3.0)):
        cites = [f"/net/{block}/conv/Conv", f"/net/{block}/act/Relu"]
        layer = made.conv(" + ".join(cites), "x", "y", cites=cites, ms=ms, Activation="RELU")
        halves[block] = made.engine(tmp_path, [layer], block)
    return {"onnx": made.two_blocks(), "whole": made.engine(tmp_path, made.fused_blocks()), **halves}


def test_their_times_add_up_unless_one_is_named(sources):
    ws = Workspace(sources)
    assert ws.timings(depth=2).set_index("module").time_ms.to_dict() == pytest.approx(
        {"net.a": 1, "net.b": 3}
    )
    assert ws.timings("a").time_ms.sum() == pytest.approx(1)


@pytest.mark.parametrize("by", ["region", "module"])
def test_another_build_is_compared_with_all_of_them(sources, by):
    table = Workspace(sources).compare("whole", "b", by=by, depth=2).set_index("module")
    assert table.time_ms_b.to_dict() == pytest.approx({"net.a": 1, "net.b": 3})
    assert table.nodes_b["net.a"] == ["/net/a/conv/Conv + /net/a/act/Relu"]


def test_they_are_not_compared_with_each_other_in_silence(sources):
    with pytest.warns(StagemapWarning, match="two parts of one build"):
        Workspace(sources).compare("a", "b")


def test_the_command_sets_them_against_the_other_build(sources, tmp_path, capsys):
    Workspace(sources).save(tmp_path / "run.stagemap")
    assert main(["compare", str(tmp_path / "run.stagemap")]) == 0
    assert "\na: whole   b: b\n" in capsys.readouterr().out
