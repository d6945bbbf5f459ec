"""A damaged or hostile bundle gives a StagemapError, or a workspace on which everything works."""

import contextlib
import copy
import json
import zipfile
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
from bundles import all_tables, members, repack
from hypothesis import given, settings
from hypothesis import strategies as st

import stagemap
from stagemap import StagemapError, examples
from stagemap.tools.common import limits

GOOD = Path(__file__).with_name("version1.stagemap")
CONTENT = members(GOOD)
MANIFEST = "stagemap.json"


def changed(place, value):
    content = copy.deepcopy(CONTENT)
    reduce(getitem, place[:-1], content)[place[-1]] = value
    return content


def places(value, place=()):
    """Where the values are, taking only the first few of a long list."""
    if place:
        yield place
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 4)):
            yield from places(value[key], (*place, key))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damage") / "bad.stagemap"


def test_a_newer_version_is_refused_by_name(path):
    with pytest.raises(StagemapError, match=r"bad\.stagemap .* version 7.* up to version 1.*newer stagemap"):
        stagemap.open(repack({MANIFEST: {"format": "stagemap-bundle", "version": 7}}, path))


def test_unknown_keys_and_members_are_ignored(path):
    content = {"later.json": "not even JSON"} | changed(("stages/0.json", "nodes", 0, "later"), [1])
    assert stagemap.open(repack(content, path))[0].nodes.equals(stagemap.open(GOOD)[0].nodes)


def test_a_path_in_a_bundle_is_not_followed(path):
    model = str(examples.folder("resnet") / "model.onnx")
    ws = stagemap.open(repack(changed(("stages/1.json", "file"), {"name": model, "path": model}), path))
    ws.save(path)
    assert "sha256" not in members(path)["stages/1.json"]["file"]
    with pytest.raises(StagemapError):
        ws.accuracy(1, 1)


FIRST, SECOND = (node["name"] for node in CONTENT["stages/0.json"]["nodes"][:2])


@pytest.mark.parametrize(
    ("place", "value", "complaint"),
    [
        ((MANIFEST, "format"), "other", "format is not"),
        ((MANIFEST, "version"), "1", "version is not"),
        ((MANIFEST, "stages"), [], "0 stages have no parent"),
        ((MANIFEST, "stages"), [{"name": str(i)} for i in range(201)], "limit of 200"),
        ((MANIFEST, "stages", 1, "name"), "pytorch", "two stages have one name"),
        ((MANIFEST, "stages", 1, "parent"), "nobody", "'nobody' does not exist"),
        ((MANIFEST, "stages", 1, "parent"), "onnx", "circle"),
        ((MANIFEST, "annotations"), {"x": {"onnx": {"ghost": 1}}}, "'ghost' does not exist"),
        ((MANIFEST, "view"), {"x": json.loads("[" * 150 + "]" * 150)}, "nested deeper"),
        (("stages/0.json",), "[" * 100_000, "nested deeper"),
        (("stages/0.json",), '{"nodes": [', "cannot be read"),
        (("stages/0.json", "nodes", 0, "name"), 5, r"expected `str`, got `int` at nodes\[0\]\.name"),
        (("stages/0.json", "nodes", 0, "name"), SECOND, "two nodes have one name"),
        (("stages/0.json", "nodes", 0, "inputs"), ["ghost"], "'ghost' does not exist"),
        (("stages/0.json", "nodes", 0, "owner"), FIRST, "nested deeper"),
        (("stages/0.json", "nodes", 0, "stack"), -1, ">= 0 at nodes.0..stack"),
        (("stages/0.json", "nodes", 0, "stack"), 10**6, "expected a position .* at nodes.0..stack"),
        (("stages/0.json", "nodes", 0, "hints"), {"variant": 10**30}, "64-bit"),
        (("stages/0.json", "nodes", 0, "attributes"), {"a": {"$number": []}}, "at nodes.0..attributes"),
        (("stages/0.json", "tensors", 0, "role"), "\ud800", "encode"),
        (("stages/0.json", "tensors", 0, "value"), [10**30], "at tensors.0..value"),
        (("stages/2.json", "profile", "spreads"), [1], "each row at profile.spreads"),
        (("stages/2.json", "profile", "rows", 0, 1), 10**400, ""),
        (("links/1.json", "removed"), [[10**6, "x"]], "expected a position .* at removed"),
        ((MANIFEST, "annotations"), {"x": {"pytorch": {FIRST: [1]}}}, "no number, text or boolean"),
        (("stages/0.json", "tensors", 0, "shape"), [10**30], "at tensors.0..shape"),
        (("stages/2.json", "profile", "rows", 0, 0), "ghost", "'ghost' does not exist"),
        (("stages/2.json", "profile", "rows", 0, 1), -1, ">= 0.0 at profile.rows"),
        (("links/1.json", "links", 0, 1), 10**6, "expected a position"),
        (("links/1.json", "links", 1), CONTENT["links/1.json"]["links"][0], "two links"),
    ],
    ids=lambda value: ascii(value[:30]) if isinstance(value, str) else "",
)
def test_damage_is_named(place, value, complaint, path):
    with pytest.raises(
        StagemapError, match=rf"bad\.stagemap is a damaged bundle: in {place[0]}.*{complaint}"
    ):
        stagemap.open(repack(changed(place, value), path))


def test_a_missing_member_is_named(path):
    with pytest.raises(StagemapError, match=r"links/1\.json is missing"):
        stagemap.open(repack({k: v for k, v in CONTENT.items() if k != "links/1.json"}, path))


def test_other_files_are_told_apart(path):
    with pytest.raises(StagemapError, match=r"model\.pt2 is not a stagemap bundle.*Workspace"):
        stagemap.open(examples.folder("resnet") / "model.pt2")
    with pytest.raises(StagemapError, match=r"Cannot open .*absent"):
        stagemap.open(path.with_name("absent"))
    path.write_bytes(GOOD.read_bytes()[:5000])
    with pytest.raises(StagemapError, match="cut off"):
        stagemap.open(path)


def test_limits(path, monkeypatch):
    ws = stagemap.open(GOOD)
    with pytest.raises(StagemapError, match="not deflate"):
        stagemap.open(repack(CONTENT, path, zipfile.ZIP_BZIP2))
    monkeypatch.setattr(limits, "MAX_NODES", 5)
    with pytest.raises(StagemapError, match="more nodes than the limit"):
        stagemap.open(GOOD)
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(StagemapError, match="past the limit of 10,000"):
        stagemap.open(GOOD)
    with pytest.raises(StagemapError, match="could not be opened again"):
        ws.save(path)


@settings(max_examples=200)
@given(st.data())
def test_corrupt_bytes(path, data):
    content = bytearray(GOOD.read_bytes())
    # The zip directory at the end has no checksum, so it gets its own share of the damage.
    spot = st.integers(0, len(content) - 1) | st.integers(len(content) - 700, len(content) - 1)
    for offset in data.draw(st.lists(spot, min_size=1, max_size=3)):
        content[offset] = data.draw(st.integers(0, 255))
    path.write_bytes(content[: data.draw(st.none() | spot)])
    with contextlib.suppress(StagemapError):
        assert stagemap.open(path).parents == stagemap.open(GOOD).parents


ODD_VALUES = [None, True, -1, 0, 2, 2**62, 1e308, "", "x", "NaN", [], {}, [0], [[]], ["x"], [-1], {"x": 1}]


@pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")
@settings(max_examples=80)
@given(st.sampled_from(list(places(CONTENT))), st.sampled_from(ODD_VALUES))
def test_any_value_in_any_place(path, place, value):
    with contextlib.suppress(StagemapError):
        ws = stagemap.open(repack(changed(place, value), path))
        ws.to_html(path.with_suffix(".html"))
        assert len(all_tables(ws)["summary"]) == len(ws)
