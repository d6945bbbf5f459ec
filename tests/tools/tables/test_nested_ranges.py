"""Nsight Systems' reports of nested ranges, made from a synthetic tree. A number in it is a kernel's time."""

from collections import Counter, defaultdict

import pytest
from engine_texts import times
from synthetic_layers import layer

from stagemap import StagemapError, Workspace

pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning", "ignore:.*without its layer file")

A, B, C = ("TensorRT:a", 1), ("TensorRT:b", 2), ("TensorRT:c", 4)
ENQUEUE = "TensorRT:ExecutionContext::enqueue"
ENGINE = (ENQUEUE, A, B, C)
LAYERS = {"a": 1, "b": 2, "c": 4}


def instances(tree, level=0):
    """For each range: its name, level, count of children and kernels. The outermost comes last."""
    name, *parts = tree
    found, kernels = [], []
    for part in parts:
        inner = instances(part, level + 1) if isinstance(part, tuple) else []
        found += inner
        kernels += inner[-1][3] if inner else [(f"kernel of {name}", part * 1_000_000)]
    return [*found, (name, level, sum(isinstance(part, tuple) for part in parts), kernels)]


def report(kind, trees):
    rows, by_name = [row for tree in trees for row in instances(tree)], defaultdict(list)
    for name, level, children, kernels in rows:
        by_name[name].append((sum(ns for _, ns in kernels), len(kernels), level, children, kernels))
    if kind == "trace":
        lines = ["Name,Projected Duration (ns),NumGPUOps,Lvl,NumChild"]
        lines += [",".join(map(str, (name, *each[:4]))) for name, own in by_name.items() for each in own]
    elif kind == "sum":
        lines = ["Range,Total Proj Time (ns),Range Instances,Total GPU Ops,Avg Range Lvl,Avg Num Child"]
        for name, own in by_name.items():
            ns, operations, level, children = map(sum, list(zip(*own, strict=True))[:4])
            lines.append(
                f"{name},{ns},{len(own)},{operations},{level / len(own):.1f},{children / len(own):.1f}"
            )
    else:
        lines = ["NVTX Range,NVTX Inst,Kern Inst,Total Time (ns),Kernel Name"]
        for name, own in by_name.items():
            launches = Counter(kernel for each in own for kernel in each[4])
            lines += [f"{name},{len(own)},{n},{n * ns},{kernel}" for (kernel, ns), n in launches.items()]
    return "\n".join(lines)


def engine(names="abc"):
    return [layer(name, "kgen", [], []) for name in names]


@pytest.mark.parametrize("with_layers", [True, False])
@pytest.mark.parametrize("kind", ["sum", "trace", "kernels"])
@pytest.mark.parametrize(
    ("trees", "others"),
    [
        ([(":step", ENGINE)], {}),
        ([(":step", 8, ENGINE)], {":step": 8}),
        ([(":step", (":pre", 16), (":forward", ENGINE), (":post", 32, (":nms", 8)))], None),
        ([(":step", A, (":block", B, (":head", C)))], {}),
        ([A, (":block", B, C, 8)], {":block": 8}),
        ([(":step", (ENQUEUE, ("TensorRT:a", (":inner", 1)), B, C)), (":post", (":nms", 8))], {":nms": 8}),
        ([ENGINE, (":step", (":forward", ENGINE, 16))], {":forward": 8}),
        ([ENGINE, *[(f":own{i}", 8 + i) for i in range(5)]], {"(other ranges)": 50}),
    ],
    ids=["around", "own kernels", "several", "depths", "beside", "within", "warm-up outside", "many"],
)
def test_nested_ranges_lose_nothing(trees, others, kind, with_layers):
    text = report(kind, trees * 10)
    found = times(Workspace([engine(), text] if with_layers else [text])[0])
    assert {name: found.pop(name) for name in LAYERS} == pytest.approx(LAYERS)
    assert sum(found.values()) == pytest.approx(56) if others is None else found == pytest.approx(others)


def test_the_user_s_range_is_no_sign_of_another_build():
    text = report("sum", [(":pre", 50), ENGINE] * 10)
    assert times(Workspace([engine("abcd"), text])[0]) == pytest.approx(LAYERS | {"(other ranges)": 50})
    with pytest.raises(StagemapError, match="another build"):
        Workspace([engine("abd"), text])


def test_layers_that_come_later_get_the_same_times():
    ws = Workspace([report("sum", [(":step", 8, (ENQUEUE, A, B, C, C))] * 10)])
    ws.add(engine())
    assert times(ws[0]) == pytest.approx({"a": 1, "b": 2, "c": 8, ":step": 8})


def test_a_loop_is_not_taken_for_the_runs():
    layers = [A, *[B, C] * 5]
    assert times(Workspace([engine(), report("sum", [(ENQUEUE, *layers)] * 10)])[0]) == {
        "a": 1,
        "b": 10,
        "c": 20,
    }
    with pytest.raises(StagemapError, match="50 times and some 10 times"):
        Workspace([engine(), report("sum", layers * 10)])


@pytest.mark.parametrize("kind", ["sum", "trace", "kernels"])
def test_a_region_keeps_the_kernels_that_have_no_range(kind):
    region = ("TensorRT:{ForeignNode[x...y]}", ("myelin-exec:x_myl1_0", 2), 4)
    text = report(kind, [(ENQUEUE, A, region)] * 10)
    for sources in ([text], [engine(["a", "x_myl1_0", "y_myl1_1"]), text]):
        assert sum(times(Workspace(sources)[0]).values()) == pytest.approx(7)
