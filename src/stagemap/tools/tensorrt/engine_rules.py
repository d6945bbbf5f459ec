"""Findings about the parts of an engine that only TensorRT has."""

from __future__ import annotations

from stagemap.ir import ops
from stagemap.ir.advice import Diagnosis
from stagemap.ir.build import Build, tally
from stagemap.tools.tensorrt.settings import Settings


def plugin_boundary(build: Build) -> Diagnosis:
    beside = {
        i: plugin
        for i in build.unclaimed
        if build.is_reformat(i) and not build.copies(i)
        for plugin in (*build.before(i), *build.after(i))
        if build.nodes[plugin].op.startswith("Plugin")
    }
    kinds = tally(
        build.nodes[i].attributes.get("PluginType", build.nodes[i].name) for i in set(beside.values())
    )
    return Diagnosis(
        list(beside),
        "Reformats around plugins",
        f"Tensors are converted on their way into or out of {kinds}{build.conversions(list(beside))}.",
        "Count this as the plugins' cost. Make them accept their neighbours' type and layout "
        "(supportsFormatCombination), or use TensorRT's own operator.",
    )


def shape_sync(build: Build) -> Diagnosis:
    waits = {"devicetoshapehost", "shapecall", "trainstation"}
    layers = [
        i
        for i in build.active
        if ops.canonical(build.nodes[i].op) in waits or "devicetoshapehost" in build.nodes[i].name.lower()
    ]
    return Diagnosis(
        layers
        if build.is_timed or any(ops.canonical(build.nodes[i].op) != "shapecall" for i in layers)
        else [],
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
