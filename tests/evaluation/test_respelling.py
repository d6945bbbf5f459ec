"""Engines whose kernels have other names, and the same truth."""

import pytest

from evaluation import engines, respelling, suites


def engine_of(suite, architecture, variant):
    (folder,) = suites.folders(suite, only=[architecture])
    return next(each for each in suites.engines_in(suite, folder) if each.name.endswith(variant))


def cited(engine):
    return [engines.CITATION.findall(layer.get("Metadata", "")) for layer in engine.layers]


@pytest.mark.parametrize("how", respelling.CHANGES)
def test_a_change_is_seeded_and_touches_only_the_names_of_generated_kernels(how):
    engine = engine_of("wide", "bert-wide", "legacy-int8")
    altered = respelling.altered(engine, how)
    assert altered == respelling.altered(engine, how)
    assert cited(altered) == cited(engine)
    changed = [(x, y) for x, y in zip(engine.layers, altered.layers, strict=True) if x != y]
    assert changed
    for old, new in changed:
        assert old["Name"].startswith("__myl_")
        assert new["Line"].startswith(f"Name: {new['Name']}, ")


def test_a_classic_engine_loses_its_pointwise_layers_and_none_of_its_nodes():
    engine = engine_of("synthetic", "yolo-c3", "legacy.trt10.synthetic")
    altered = respelling.altered(engine, "respelt")
    assert any(layer["LayerType"] == "PointWiseV2" for layer in engine.layers)
    assert all(
        layer["Name"].startswith("Reformatting") for layer in altered.layers if "PWN(" in layer["Name"]
    )
    assert sorted(n for nodes in cited(altered) for n in nodes) == sorted(
        n for nodes in cited(engine) for n in nodes
    )
