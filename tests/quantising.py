"""Quantising a model in each of ONNX Runtime's ways, and spoiling one layer of the result."""

import copy
import tempfile
from pathlib import Path

import numpy as np
import onnx
from small_models import change_weight

from stagemap.tools.onnx.running import runtime


class Reader:
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def quantise(model, form, samples=(), **options):
    """`form` is "qdq", "operators", "dynamic", "weights" or "weights in qdq"."""
    runtime()
    from onnxruntime import quantization
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model, formats = copy.deepcopy(model), quantization.QuantFormat
    del model.graph.value_info[:]
    kind = formats.QDQ if form.endswith("qdq") else formats.QOperator
    if form.startswith("weights"):
        quantiser = MatMulNBitsQuantizer(model, block_size=16, quant_format=kind, **options)
        quantiser.process()
        return quantiser.model.model
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "quantised.onnx"
        # Unsigned weights, so that `outputs`, a plain session, does not saturate on some CPUs.
        unsigned = quantization.QuantType.QUInt8
        if form == "dynamic":
            quantization.quantize_dynamic(model, path, weight_type=unsigned, **options)
        else:
            types = {"activation_type": unsigned} | ({} if form == "qdq" else {"weight_type": unsigned})
            quantization.quantize_static(model, path, Reader(samples), quant_format=kind, **types, **options)
        return onnx.load(path)


def coarsened(model, weight, step=64):
    """A copy in which an integer weight keeps only a few of its levels."""

    def coarsen(values):
        limits = np.iinfo(values.dtype)
        return np.clip(np.rint(values / step) * step, limits.min, limits.max).astype(values.dtype)

    return change_weight(copy.deepcopy(model), weight, coarsen)


def outputs(model, samples):
    """The first output for each sample, with the model run as it is written."""
    ort = runtime()
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.SerializeToString(), options)
    return [session.run(None, sample)[0] for sample in samples]


def error(model, quantised, samples):
    pairs = zip(outputs(model, samples), outputs(quantised, samples), strict=True)
    return np.mean([np.linalg.norm(y - x) / np.linalg.norm(x) for x, y in pairs])
