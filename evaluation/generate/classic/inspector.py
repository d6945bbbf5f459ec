"""The fused network as the engine inspector would list it, with the layout copies between its layers."""

from __future__ import annotations

from typing import Any

import onnx

from evaluation.generate.classic.network import CONVOLUTIONS, POINTWISE, SHUFFLES, Layer, Network

Entry = dict[str, Any]
ORIGINS = {
    "CONCAT": "CONCAT",
    "SLICE": "SLICE",
    "QuantizeLinear": "QDQ",
    "DequantizeLinear": "QDQ",
    "Cast": "CAST",
}
TYPES = {
    "BatchNormalization": ("Scale", "Scale"),
    "InstanceNormalization": ("PluginV2", "PluginV2"),
    "Softmax": ("CaskSoftMaxV2", "SoftMax"),
    "ReduceMean": ("Reduce", "Reduce"),
    "Resize": ("Resize", "Resize"),
}
LONG_FORMATS = {
    "Float": "Row major linear FP32",
    "Half": "Channel major FP16 format where channel % 8 == 0",
    "Int8": "Thirty-two wide channel vectorized row major Int8 format",
}
COPY = "Reformatting CopyNode for"


class Inspector:
    def __init__(self, network: Network) -> None:
        self.network = network

    def layers(self) -> list[Entry]:
        order = self.network.schedule(breadth_first=self.network.draw.random() < 0.5)
        return [entry for layer in order if layer.kind != "Elided" for entry in self._with_copies(layer)]

    def _tensor(self, tensor: str, name: str | None = None, kind: str | None = None) -> Entry:
        network, stored = self.network, tensor
        while stored in network.stored_in:
            stored = network.stored_in[stored]
        if kind is None:
            port = stored in network.inputs or stored in network.outputs
            kind = "Int8" if tensor in network.int8 else "Float" if port else "Half"
        return {
            "Name": name or stored,
            "Location": "Device",
            "Dimensions": network.shapes[tensor],
            "Format/Datatype": LONG_FORMATS[kind] if network.version < 10 else kind,
        }

    def _with_copies(self, layer: Layer) -> list[Entry]:
        results = [layer.name] if layer.name in self.network.shapes and "||" in layer.name else layer.outputs
        sides = {"Input": layer.inputs, "Output": results}
        views = {side: [self._tensor(name) for name in names] for side, names in sides.items()}
        copies: dict[str, list[Entry]] = {"Input": [], "Output": []}
        for side, chance in (("Input", 0.15), ("Output", 0.03)) if layer.kind not in ORIGINS else ():
            for i, (tensor, outer) in enumerate(zip(sides[side], views[side], strict=True)):
                port = outer["Name"] in (*self.network.inputs, *self.network.outputs)
                if (port and not layer.kernels) or self.network.draw.random() < chance:
                    where, kind = f"{side} Tensor {i} to {layer.name}", "Half" if port else None
                    views[side][i] = inner = self._tensor(tensor, f"Reformatted {where}", kind)
                    free = not port and self.network.draw.random() < 0.6
                    details = {} if free else {"ParameterType": "Reformat", "Origin": "REFORMAT"}
                    ends = ([outer], [inner]) if side == "Input" else ([inner], [outer])
                    copies[side].append(
                        _entry(f"{COPY} {where}", "NoOp" if free else "Reformat", *ends, details)
                    )
        if layer.kernels:
            ports = zip([*layer.inputs, *results], [*views["Input"], *views["Output"]], strict=True)
            own = _renamed(layer.kernels, {tensor: view["Name"] for tensor, view in ports})
        else:
            constants = self._constants(layer)
            inputs = [*views["Input"], *(each["Outputs"][0] for each in constants)]
            kind, details = self._describe(layer)
            cited = [] if layer.kind == "Cast" else layer.nodes
            own = [*constants, _entry(layer.name, kind, inputs, views["Output"], details, cited)]
        return [*copies["Input"], *own, *copies["Output"]]

    def _constants(self, layer: Layer) -> list[Entry]:
        """A pointwise kernel reads a constant that is no scalar from a layer of its own."""
        network = self.network
        names = [x for node in layer.nodes if node.op_type in POINTWISE for x in node.input if x]
        names = [name for name in names if name not in network.data and network.values[name].size > 1]
        return [
            _entry(
                f"{name} + (Unnamed Layer* {layer.position + i}) [Shuffle]",
                "Constant",
                [],
                [self._tensor(name, f"(Unnamed Layer* {layer.position + i}) [Shuffle]_output")],
                {"ParameterType": "Constant"},
            )
            for i, name in enumerate(names)
        ]

    def _describe(self, layer: Layer) -> tuple[str, Entry]:
        if layer.kind == "Region":
            return "Myelin", {}
        if layer.kind in ORIGINS:
            return "Reformat", {"ParameterType": "Reformat", "Origin": ORIGINS[layer.kind]}
        if layer.kind in CONVOLUTIONS:
            return self._convolution(layer)
        if layer.kind in SHUFFLES:
            moves = any(node.op_type == "Transpose" for node in layer.nodes)
            return ("Shuffle", {"ParameterType": "Shuffle"}) if moves else ("NoOp", {})
        if layer.kind == "PointWise" and not layer.name.startswith("PWN("):
            operation = {"Add": "SUM", "Mul": "PROD"}.get(op := layer.nodes[0].op_type, op.upper())
            return "ElementWise", {"ParameterType": "ElementWise", "ElementWiseOperation": operation}
        if layer.kind == "PointWise":
            steps = [step for node in layer.nodes for step in POINTWISE.get(node.op_type, "").split()]
            lines = [f"auto const var{i} = pwgen::i{step}(arg0);" for i, step in enumerate(steps)]
            return "PointWiseV2", {"ParameterType": "PointWise", "Operations": lines}
        if layer.kind.endswith("Pool"):
            window = _setting(layer, "kernel_shape", self.network.shapes[layer.inputs[0]][2:])
            kind = "MAX" if layer.kind == "MaxPool" else "AVERAGE"
            return "CaskPooling", {"ParameterType": "Pooling", "PoolingType": kind, "WindowSize": window}
        layer_type, parameters = TYPES[layer.kind]
        return layer_type, {"ParameterType": parameters}

    def _convolution(self, layer: Layer) -> tuple[str, Entry]:
        network = self.network
        weights = [network.values[node.input[1]] for node in layer.nodes if node.op_type in CONVOLUTIONS]
        kernel = list(weights[0].shape[2:]) or [1, 1]
        channels = sum(network.shapes[name][1] for name in layer.outputs)
        kind = "Int8" if layer.inputs[0] in network.int8 else "Half"
        details = {
            "ParameterType": "Convolution",
            "Kernel": kernel,
            "Stride": _setting(layer, "strides", [1, 1]),
            "OutMaps": channels,
            "Groups": _setting(layer, "group", 1),
            "Weights": {"Type": kind, "Count": sum(weight.size for weight in weights)},
            "Bias": {"Type": "Float" if kind == "Int8" else kind, "Count": channels},
            "HasBias": 1,
            "HasReLU": int(layer.activation == "RELU"),
            "HasResidual": int(len(layer.inputs) > 1),
            "Activation": "SWISH" if "Sigmoid" in layer.name and "Mul" in layer.name else layer.activation,
        }
        if layer.kind == "ConvTranspose":
            return "CaskGemmDeconvolution", details
        as_product = kernel == [1, 1] and network.draw.random() < 0.3
        return "CaskGemmConvolution" if as_product else "CaskConvolution", details


def _setting(layer: Layer, name: str, default: Any) -> Any:
    found = (onnx.helper.get_attribute_value(each) for each in layer.nodes[0].attribute if each.name == name)
    return next(found, default)


def _entry(
    name: str,
    kind: str,
    inputs: list[Entry],
    outputs: list[Entry],
    details: Entry,
    cited: list[onnx.NodeProto] | None = None,
) -> Entry:
    metadata = "\x1e".join(f"[ONNX Layer: {node.name}]" for node in cited or ())
    head = {"Name": name, "LayerType": kind, "Inputs": inputs, "Outputs": outputs}
    return {**head, **details, "StreamId": 0, "Metadata": metadata}


def _renamed(kernels: list[Entry], names: dict[str, str]) -> list[Entry]:
    """The kernels, reading and writing what the classic layers around them do."""
    for kernel in kernels:
        for tensor in (*kernel["Inputs"], *kernel["Outputs"]):
            tensor["Name"] = names.get(tensor["Name"], tensor["Name"])
    return kernels
