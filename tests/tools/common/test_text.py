"""One bad byte spoils one character, in any text. The files are synthetic."""

import json

import pytest
from engine_texts import layer_list, ort_trace

import stagemap

NAMES = ["aten::größe", "aten::卷积"]
OPERATORS = [
    {
        "ph": "X",
        "cat": "cpu_op",
        "name": name,
        "pid": 1,
        "tid": 1,
        "ts": 10 * i,
        "dur": 5,
        "args": {"Input type": ["STRAY"]},
    }
    for i, name in enumerate(NAMES)
]
TEXTS = {
    "log": layer_list(NAMES) + "STRAY\n",
    "table": "name,time_ms,note\n" + "".join(f"{name},1,STRAY\n" for name in NAMES),
    "onnxruntime": json.dumps(
        json.loads(ort_trace([[(name, "STRAY", i, 1) for i, name in enumerate(NAMES)]] * 2)),
        ensure_ascii=False,
    ),
    "torch": json.dumps({"traceName": "STRAY", "traceEvents": OPERATORS}, ensure_ascii=False),
}


def names(data):
    return stagemap.load(data).nodes.node.tolist()


@pytest.mark.parametrize("kind", TEXTS)
def test_a_stray_byte_leaves_the_rest_alone(kind):
    assert names(TEXTS[kind].encode().replace(b"STRAY", b"\xe5")) == NAMES
    assert names(TEXTS[kind].encode().replace("ö".encode(), b"\xe5")) == ["aten::gråße", NAMES[1]]


@pytest.mark.parametrize("kind", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_any_unicode(kind, encoding):
    assert names(TEXTS[kind].encode(encoding)) == NAMES


@pytest.mark.parametrize("kind", TEXTS)
def test_windows_1252(kind):
    assert names(TEXTS[kind].replace("卷积", "Œ").encode("cp1252")) == [NAMES[0], "aten::Œ"]


def test_half_a_surrogate_pair_in_utf_16():
    assert names(TEXTS["log"].replace("STRAY", "\ud800").encode("utf-16", "surrogatepass")) == NAMES
