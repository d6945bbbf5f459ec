"""Reading a mapping table in tests."""

import pytest


def links(table):
    return set(map(tuple, table[["source", "target"]].dropna().to_numpy()))


def sources_of(table, target):
    return set(table.source[table.target == target].dropna())


def linked_share(table, side):
    """The share of one side's nodes that have a link."""
    return table.dropna(subset=["source", "target"])[side].nunique() / table[side].nunique()


def assert_invariants(ws, a=0, b=-1):
    table = ws.mapping(a, b)
    assert set(table.source.dropna()) == set(ws[a].nodes.node)
    assert set(table.target.dropna()) == set(ws[b].nodes.node)
    assert not table.duplicated(["source", "target"]).any()
    assert table.groupby("target").share.sum().to_numpy() == pytest.approx(1)
    assert table.groupby("source").source_share.sum().to_numpy() == pytest.approx(1)
    assert table.source_module[table.target.notna()].notna().all()
    assert table.evidence[table.kind != "unknown"].notna().all()
    kinds = {
        (1, 1): {"same", "changed"},
        (2, 1): {"fused"},
        (1, 2): {"split"},
        (2, 2): {"regrouped"},
        (1, 0): {"removed", "unknown"},
        (0, 1): {"inserted", "unknown"},
    }
    sizes = table.groupby("group")[["source", "target"]].transform("nunique").clip(upper=2)
    for kind, size in set(zip(table.kind, map(tuple, sizes.to_numpy()), strict=True)):
        assert kind in kinds[size]
    for side in ("source", "target"):
        assert (table.groupby(side).group.nunique() == 1).all()
