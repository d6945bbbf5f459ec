"""Findings that only TensorRT has: of the kernels that its builder chose, and of an engine's parts."""

from __future__ import annotations

import re

from stagemap.ir import ops, work
from stagemap.ir.build import Build, Diagnosis, tally
from stagemap.ir.graph import Node, element_count
from stagemap.tools.tensorrt.settings import Settings

# "xmma" names a library and proves nothing. The instruction shapes (884, 1688, 16816, 16x8x16) do.
_TENSOR_CORES = re.compile(r"tensor\d+x\d+|tensorop|884|1688|16816|16832|8816|[ihgwq]mma", re.IGNORECASE)
_PLAIN_CORES = re.compile(r"ffma|simt|scudnn|sgemm|gemv|int8x4", re.IGNORECASE)
_BEFORE_TENSOR_CORES = ("maxwell", "pascal")
_WITHOUT_TENSOR_CORES = re.compile(r"GTX|Tegra X[12]|(?:Tesla|Quadro) [KMP]\d")
_STEM_CHANNELS = 4
# By the width of the type. An 8-bit instruction sums 32 products, and reads channels in vectors of 32.
_ALIGNMENT = {16: 8, 8: 32}
ALIGNED = "multiples of 8 for 16-bit types, and of 32 for 8-bit ones"


def tactic(node: Node) -> str:
    return str(node.attributes.get("TacticName") or "")


def no_tensor_cores(build: Build) -> Diagnosis:
    marks = {
        i: mark.group().lower()
        for i in build.products
        if (mark := _PLAIN_CORES.search(tactic(build.nodes[i])))
        and not _TENSOR_CORES.search(tactic(build.nodes[i]))
        and not tactic(build.nodes[i]).startswith(_BEFORE_TENSOR_CORES)
        and _suits_tensor_cores(build, i)
    }
    layers = list(marks)
    return Diagnosis(
        layers,
        "No tensor cores",
        f"Their tactics run on the ordinary cores ({tally(marks.values())}), in {build.precisions(layers)}.",
        _to_tensor_cores(build, layers),
    )


def misaligned_channels(build: Build) -> Diagnosis:
    odd = {i: sizes for i in build.products if (sizes := _misaligned(build, i))}
    return Diagnosis(
        list(odd),
        "Misaligned channels",
        "Tensor cores pad these sizes, or take a slower path: "
        f"{tally(s for sizes in odd.values() for s in sizes)}.",
        f"Round channel counts up in the model, to {ALIGNED}.",
    )


def sparsity_unused(build: Build) -> Diagnosis:
    layers = [
        i
        for i in build.products
        if build.nodes[i].attributes.get("HasSparseWeights") == 1
        and tactic(build.nodes[i])
        and not re.search(r"sparse|sptensor|spmma", tactic(build.nodes[i]), re.IGNORECASE)
    ]
    return Diagnosis(
        layers,
        "Sparsity not used",
        "Their weights have the 2:4 pattern, but their tactics are dense.",
        _to_sparsity(Settings(build)),
    )


def _to_tensor_cores(build: Build, layers: list[int]) -> str:
    settings = Settings(build)
    if any(build.nodes[i].precision == "float32" for i in layers):
        why = "--noTF32 forbids" if "--noTF32" in settings.flags else "is not always faster"
        return f"{settings.to_half()} FP32 reaches tensor cores only as TF32, which {why}."
    if any(_misaligned(build, i) for i in layers):
        return f"Make channels and matrix sizes {ALIGNED}."
    return "Try a larger batch. The sizes suit tensor cores, so the builder timed these kernels as faster."


def _to_sparsity(settings: Settings) -> str:
    faster = "the builder timed the dense kernel as faster, as it often does for small layers."
    if settings.flags.get("--sparsity") in ("enable", "force"):
        return f"Try a larger batch. Sparsity is enabled already, so {faster}"
    setting = "Compile with sparse_weights=True." if settings.from_torch else "Build with --sparsity=enable."
    return setting if "--onnx" in settings.flags else f"{setting} If you did, {faster}"


def _suits_tensor_cores(build: Build, layer: int) -> bool:
    """Not a stem, a depthwise convolution or a matrix-vector product, which gain little from them.

    Nor any layer on a GPU that is known to have none.
    """
    if _WITHOUT_TENSOR_CORES.search(build.graph.run.device or ""):
        return False
    if "depthwise" in tactic(build.nodes[layer]).lower():
        return False
    shape = build.ends(layer)[1].shape
    if shape and element_count(shape) in shape:
        return False
    conv = work.conv_geometry(build.graph, build.nodes[layer], guess=True)
    if conv is None or (build.category[layer] != "conv" and "OutMaps" not in build.nodes[layer].attributes):
        return True
    return min(conv.channels_in, conv.channels_out) // conv.groups > _STEM_CHANNELS


def _misaligned(build: Build, layer: int) -> list[str]:
    node = build.nodes[layer]
    multiple = _ALIGNMENT.get(work.bits(node.precision) or 0)
    if not multiple or not _suits_tensor_cores(build, layer):
        return []
    sizes: dict[str, int | str | None] = {}
    if build.category[layer] == "conv" or "OutMaps" in node.attributes:
        if conv := work.conv_geometry(build.graph, node, guess=True):
            sizes = {"C": conv.channels_in // conv.groups, "K": conv.channels_out // conv.groups}
        output = "K"
    else:
        shape = build.ends(layer)[1].shape
        if build.category[layer] == "matmul" and len(build.reads(layer)) == 1 and shape:
            sizes = {"K": work.product_depth(build.graph, node), "N": shape[-1]}
        output = "N"
    odd = {axis: size for axis, size in sizes.items() if isinstance(size, int) and size % multiple}
    if output in odd and build.is_last(layer):  # the number of classes is not the engineer's to choose
        del odd[output]
    return [f"{axis}={size} in {node.precision}" for axis, size in odd.items()]


def plugin_boundary(build: Build) -> Diagnosis:
    beside = {
        i: plugin
        for i in build.unclaimed
        if build.is_reformat(i) and not build.copies(i)
        for plugin in (*build.before(i), *build.after(i))
        if build.nodes[plugin].op.startswith("Plugin")
    }
    plugins = [build.nodes[i] for i in set(beside.values())]
    kinds = tally(plugin.attributes.get("PluginType", plugin.name) for plugin in plugins)
    return Diagnosis(
        list(beside),
        "Reformats around plugins",
        f"Tensors are converted on their way into or out of {kinds}{build.conversions(list(beside))}.",
        "Make the plugins accept their neighbours' type and layout (supportsFormatCombination), or use "
        "TensorRT's own operator. Count these reformats as the plugins' cost.",
    )


def shape_sync(build: Build) -> Diagnosis:
    waits = {"devicetoshapehost", "shapecall", "trainstation"}
    layers = [
        i
        for i in build.active
        if ops.canonical(build.nodes[i].op) in waits or "devicetoshapehost" in build.nodes[i].name.lower()
    ]
    only_calls = all(ops.canonical(build.nodes[i].op) == "shapecall" for i in layers)
    return Diagnosis(
        [] if only_calls and not build.is_timed else layers,
        "Shape work and synchronisation",
        "Sizes are worked out at run time, and the host waits for those that depend on the data.",
        "Use static shapes where you can, and move NonZero, NMS and the like to the end of the model.",
    )


def missing_detail(build: Build) -> Diagnosis | None:
    if not build.layers or any(t.dtype or t.shape for i in build.active for t in build.ends(i)):
        return None
    return Diagnosis(
        [],
        "Layer names only",
        "The file has no types, shapes, tactics or edges, so most rules have nothing to go on, and a finding "
        "that is not here may still apply.",
        f"{Settings(build).to_detail()}.",
        always=True,
    )
