"""Helpers for tests that look inside a bundle, or compare a workspace with its reopened self."""

import json
import warnings
import zipfile

import pandas as pd


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: json.loads(archive.read(name)) for name in archive.namelist()}


def repack(content, path, compression=zipfile.ZIP_STORED):
    """Write members as a zip file. One that is a str is written as it is."""
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, member in content.items():
            archive.writestr(name, member if isinstance(member, str) else json.dumps(member))
    return path


def all_tables(ws):
    """Every table that needs no weights, by a name that says which it is."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a stage without timings
        tables = {"summary": ws.summary(), "findings": ws.findings()}
        for stage in ws.stages:
            name = stage.name
            for kind in ("nodes", "tensors", "edges", "profile"):
                tables[f"{name}.{kind}"] = getattr(stage, kind)
            tables[f"{name}.mapping"] = ws.mapping(0, name)
            tables[f"{name}.timings"] = ws.timings(name, by="location")
            tables[f"{name}.work"] = ws.work(name)
            tables[f"{name}.trace"] = ws.trace(name, list(stage.nodes.node[:3]))
        if len(ws) > 1:
            tables["compare"] = ws.compare(-2, -1)
    return tables


def assert_same_tables(left, right):
    expected, found = all_tables(left), all_tables(right)
    assert list(found) == list(expected)
    for name, table in expected.items():
        pd.testing.assert_frame_equal(found[name], table, check_exact=True, obj=name)
