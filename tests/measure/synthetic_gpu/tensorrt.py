"""Stands in for TensorRT's Python bindings, which need a GPU. Its layers and times are synthetic.

It is held to names.json, which scripts/tensorrt_names.py writes from the real bindings: it has no name that
the version $TRT_VERSION lacks, and takes only the arguments that the real signatures take. It computes its
outputs from the bytes at the addresses that it is given. $GPU_FAULT picks a way to fail.
"""

import ctypes
import enum
import json
import os
import time
from pathlib import Path

import numpy as np
import onnx
import synthetic_driver as gpu
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

__version__ = os.environ["TRT_VERSION"]
_REAL = json.loads(Path(__file__).with_name("names.json").read_text())[__version__]
_MAJOR, _FAULT = int(__version__.partition(".")[0]), os.environ.get("GPU_FAULT")
_PYTHON = {"str": str, "int": int, "float": float, "tuple": tuple, "list": list, "Dims": (tuple, list)}
_LAYER_MS = {"MatMul": 2.0, "Gemm": 2.0}  # in 32 bits. Other layers take a quarter of a millisecond.
if _FAULT == "import":
    raise ImportError("libnvinfer.so: cannot open shared object file")


def _fits(value, kind):
    if kind in _PYTHON:
        return isinstance(value, _PYTHON[kind])
    if kind == "ints":
        return isinstance(value, list | tuple) and all(type(each) is int for each in value)
    return kind in ("capsule", "buffer") or kind in {base.__name__ for base in type(value).__mro__}


def _held(name, function):
    def call(*arguments):
        given = arguments[1:] if "." in name else arguments
        for overload in _REAL[name]:
            kinds = [parameter.split(": ")[1] for parameter in overload]
            needed = sum(not kind.endswith("?") for kind in kinds)
            if needed <= len(given) <= len(kinds) and all(
                _fits(value, kind.rstrip("?")) for value, kind in zip(given, kinds, strict=False)
            ):
                return function(*arguments)
        raise TypeError(f"{name} takes {_REAL[name]}, and not {given}")

    return call


class _Bound:
    """A class of the bindings. Its annotations are its properties."""

    def __init_subclass__(cls):
        for name in (*vars(cls), *vars(cls).get("__annotations__", ())):
            if not name.startswith("_") or name == "__init__":
                assert _REAL[f"{cls.__name__}.{name}"], f"{__version__} has no {cls.__name__}.{name}"
                if callable(vars(cls).get(name)):
                    setattr(cls, name, _held(f"{cls.__name__}.{name}", vars(cls)[name]))

    def __setattr__(self, name, value):
        if not name.startswith("_") and _REAL.get(f"{type(self).__name__}.{name}") != "settable":
            raise AttributeError(f"{type(self).__name__}.{name} cannot be set")
        vars(self)[name] = value


def _made(kind, **state):
    made = object.__new__(kind)
    vars(made).update(state)
    return made


class _Enum(enum.Enum):
    def __int__(self):
        return self.value


def _enum(name):
    return _Enum(name.rpartition(".")[2], _REAL[name])


BuilderFlag = _enum("BuilderFlag")
DataType = _enum("DataType")
LayerInformationFormat = _enum("LayerInformationFormat")
NetworkDefinitionCreationFlag = _enum("NetworkDefinitionCreationFlag")
ProfilingVerbosity = _enum("ProfilingVerbosity")
TensorIOMode = _enum("TensorIOMode")
TensorLocation = _enum("TensorLocation")


# The three that a program derives from. Their methods are called by the names of the real parameters.


class ILogger:
    Severity = _enum("ILogger.Severity")

    def log(self): ...


class IProfiler:
    def report_layer_time(self): ...


class IOutputAllocator:
    def reallocate_output(self): ...

    def notify_shape(self): ...


def _call_back(target, name, *arguments):
    names = [parameter.partition(":")[0] for parameter in _REAL[name][0]]
    return getattr(target, name.partition(".")[2])(**dict(zip(names, arguments, strict=True)))


def _fail(logger, message):
    _call_back(logger, "ILogger.log", ILogger.Severity.VERBOSE, "Some detail.")
    _call_back(logger, "ILogger.log", ILogger.Severity.ERROR, message)


def init_libnvinfer_plugins(logger, namespace):
    gpu.note("plugins")
    return True


init_libnvinfer_plugins = _held("init_libnvinfer_plugins", init_libnvinfer_plugins)


class ITensor(_Bound):
    name: str
    shape: tuple
    is_shape_tensor: bool


class INetworkDefinition(_Bound):
    num_inputs: int

    def get_input(self, index):
        return self._inputs[index]


class ParserError(_Bound):
    def __str__(self):
        return self._text


class OnnxParser(_Bound):
    num_errors: int

    def __init__(self, network, logger):
        self._network, self._errors = network, []

    def parse_from_file(self, model):
        model = onnx.shape_inference.infer_shapes(onnx.load(model))
        types = {value.type.tensor_type.elem_type for value in (*model.graph.input, *model.graph.value_info)}
        if _MAJOR < 10:
            self._errors += ["No implicit batch."] * ("EXPLICIT_BATCH" not in self._network._flags)
            self._errors += ["Unsupported opset."] * (model.opset_import[0].version > 17)
            self._errors += ["Unsupported type BFLOAT16."] * (TensorProto.BFLOAT16 in types)
        self._errors += [
            f"In node {n.name}: no importer for {n.op_type}" for n in model.graph.node if n.domain
        ]
        sizes = {node.input[1] for node in model.graph.node if node.op_type in ("Expand", "Reshape")}
        inputs = [
            _made(ITensor, name=value.name, shape=_shape(value), is_shape_tensor=value.name in sizes)
            for value in model.graph.input
        ]
        vars(self._network).update(_model=model, _inputs=inputs, num_inputs=len(inputs))
        vars(self).update(num_errors=len(self._errors))
        return not self._errors

    def get_error(self, index):
        return _made(ParserError, _text=self._errors[index])


def _shape(value):
    return tuple(
        dim.dim_value if dim.HasField("dim_value") else -1 for dim in value.type.tensor_type.shape.dim
    )


class IOptimizationProfile(_Bound):
    def set_shape(self, input, min, opt, max):
        self._shapes[input] = list(opt)

    def set_shape_input(self, input, min, opt, max):
        self._values[input] = opt


class IBuilderConfig(_Bound):
    profiling_verbosity: ProfilingVerbosity

    def set_flag(self, flag):
        self._flags.append(flag.name)

    def add_optimization_profile(self, profile):
        self._profile = profile
        return 0


class Builder(_Bound):
    def __init__(self, logger):
        assert gpu.current is not None, "it would build for the first GPU, whichever is asked for"
        self._logger = logger

    def create_network(self, flags):
        named = [flag for flag in NetworkDefinitionCreationFlag if flags >> flag.value & 1]
        assert sum(1 << flag.value for flag in named) == flags
        return _made(INetworkDefinition, _flags=[flag.name for flag in named])

    def create_builder_config(self):
        return _made(IBuilderConfig, _flags=[], _profile=self.create_optimization_profile())

    def create_optimization_profile(self):
        return _made(IOptimizationProfile, _shapes={}, _values={})

    def build_serialized_network(self, network, config):
        shapes, values = config._profile._shapes, config._profile._values
        for tensor in network._inputs:
            if (
                tensor.name not in values
                if tensor.is_shape_tensor
                else -1 in shapes.get(tensor.name, tensor.shape)
            ):
                return _fail(self._logger, f"No optimization profile has {tensor.name}.")
        if _FAULT == "build":
            return _fail(self._logger, "Could not find any implementation for node /up/MatMul.")
        gpu.note("build", gpu=gpu.current, flags=network._flags + config._flags, shapes=shapes, values=values)
        return network, config


class Runtime(_Bound):
    def __init__(self, logger):
        self._logger = logger

    def deserialize_cuda_engine(self, serialized_engine):
        network, config = serialized_engine
        graph = network._model.graph
        # In no order that the model has.
        ports = {value.name: value for value in (*graph.output, *graph.input)[::-1]}
        return _made(ICudaEngine, num_io_tensors=len(ports), _ports=ports, _network=network, _config=config)


class ICudaEngine(_Bound):
    num_io_tensors: int

    def get_tensor_name(self, index):
        return list(self._ports)[index]

    def get_tensor_mode(self, name):
        return TensorIOMode["INPUT" if any(name == t.name for t in self._network._inputs) else "OUTPUT"]

    def get_tensor_location(self, name):
        return TensorLocation["HOST" if name in self._config._profile._values else "DEVICE"]

    def get_tensor_dtype(self, name):
        kind = TensorProto.DataType.Name(self._code(name))
        return DataType[{"FLOAT16": "HALF", "BFLOAT16": "BF16"}.get(kind, kind)]

    def create_execution_context(self):
        return _made(
            IExecutionContext, _engine=self, _shapes={}, _addresses={}, _allocators={}, profiler=None
        )

    def create_engine_inspector(self):
        return _made(EngineInspector, _engine=self)

    def _code(self, name):
        code = self._ports[name].type.tensor_type.elem_type
        return TensorProto.INT32 if code == TensorProto.INT64 and _MAJOR < 10 else code

    def _layers(self):
        """Each node, its layer's name, its type and its time."""
        graph, flags = self._network._model.graph, self._config._flags
        codes = {v.name: v.type.tensor_type.elem_type for v in (*graph.value_info, *graph.output)}
        named = {TensorProto.FLOAT16: "Half", TensorProto.BFLOAT16: "BFloat16"}
        for i, node in enumerate(graph.node):
            if _MAJOR >= 11 or "STRONGLY_TYPED" in self._network._flags:
                kind = named.get(codes.get(node.output[0]), "Float")
            else:
                kind = "Half" if "FP16" in flags else "BFloat16" if "BF16" in flags else "Float"
            ms = _LAYER_MS.get(node.op_type, 0.25) / (1 if kind == "Float" else 2)
            yield node, f"{node.name}_myl0_{i}", kind, ms


class IExecutionContext(_Bound):
    profiler: IProfiler

    def set_input_shape(self, name, shape):
        declared = _shape(self._engine._ports[name])
        self._shapes[name] = tuple(shape)
        return list(shape) == self._engine._config._profile._shapes.get(name, list(declared))

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return bool(memory)

    def set_output_allocator(self, name, output_allocator):
        self._allocators[name] = output_allocator
        return True

    def get_tensor_shape(self, name):
        shape = self._results()[name].shape
        is_open = any(
            n.op_type == "NonZero" and name in n.output for n in self._engine._network._model.graph.node
        )
        return (shape[0], -1) if is_open else shape

    def execute_async_v3(self, stream_handle):
        assert stream_handle == gpu.STREAM
        gpu.note("run", profiled=bool(self.profiler))
        gpu.queue.append(self._work)
        for _, name, _, ms in self._engine._layers() if self.profiler else ():
            _call_back(self.profiler, "IProfiler.report_layer_time", name, ms)
        return True

    def _results(self):
        if "_computed" not in vars(self):  # its inputs never change
            feeds = {tensor.name: self._read(tensor.name) for tensor in self._engine._network._inputs}
            model = self._engine._network._model
            self._computed = dict(
                zip(
                    (o.name for o in model.graph.output),
                    ReferenceEvaluator(model).run(None, feeds),
                    strict=True,
                )
            )
        return self._computed

    def _read(self, name):
        engine, shape, address = self._engine, self._shapes[name], self._addresses[name]
        dtype = helper.tensor_dtype_to_np_dtype(engine._code(name))
        if engine.get_tensor_location(name) == TensorLocation.HOST:
            raw = ctypes.string_at(address, int(np.prod(shape)) * dtype.itemsize)
        else:
            raw = gpu.memory[address]
        declared = helper.tensor_dtype_to_np_dtype(engine._ports[name].type.tensor_type.elem_type)
        return np.frombuffer(raw, dtype).reshape(shape).astype(declared)

    def _work(self):
        for name, value in self._results().items():
            raw = value.astype(helper.tensor_dtype_to_np_dtype(self._engine._code(name))).tobytes()
            if allocator := self._allocators.get(name):
                for size in (1, len(raw)):  # the real one may also ask for more later
                    address = _call_back(allocator, "IOutputAllocator.reallocate_output", name, 0, size, 256)
                _call_back(allocator, "IOutputAllocator.notify_shape", name, value.shape)
            else:
                address = self._addresses[name]
            memoryview(gpu.memory[address])[: len(raw)] = raw
        time.sleep(sum(ms for *_, ms in self._engine._layers()) / 1000)


class EngineInspector(_Bound):
    execution_context: IExecutionContext

    def get_engine_information(self, format):
        assert format == LayerInformationFormat.JSON
        engine, shape = self._engine, list(next(iter(self.execution_context._shapes.values())))
        if vars(engine._config).get("profiling_verbosity") != ProfilingVerbosity.DETAILED:
            return json.dumps({"Layers": [name for _, name, *_ in engine._layers()]})
        key = "Datatype" if _MAJOR >= 11 else "Format/Datatype"
        graph = engine._network._model.graph
        weights = {tensor.name for tensor in graph.initializer}
        known = {value.name: list(_shape(value)) for value in (*graph.value_info, *graph.output)}

        def tensors(names, kind):
            sizes = (known.get(name, [-1]) for name in names)
            return [
                {"Name": name, "Dimensions": shape if -1 in own else own, key: kind}
                for name, own in zip(names, sizes, strict=True)
            ]

        layers = [
            {
                "Name": name,
                "LayerType": "gemm" if node.op_type in _LAYER_MS else "kgen",
                "Inputs": tensors([each for each in node.input if each not in weights], kind),
                "Outputs": tensors(node.output, kind),
                "Metadata": f"[ONNX Layer: {node.name}]",
            }
            for node, name, kind, _ in engine._layers()
        ]
        if _MAJOR < 11:
            return json.dumps({"Layers": layers, "Bindings": list(engine._ports)})
        ports = [
            {"Name": name, "IOMode": engine.get_tensor_mode(name).name.title()} for name in engine._ports
        ]
        return json.dumps({"Layers": layers, "I/O Tensors": ports})
