"""Gives the real ONNX Runtime a synthetic CUDA provider, which is the CPU's under that name."""

import sys

import onnxruntime as ort
from synthetic_driver import note

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def install():
    preloaded, on_gpu, to_value = [], [], ort.OrtValue.ortvalue_from_numpy

    class Binding(ort.IOBinding):
        def bind_output(self, name, device_type, device_id):
            note("output", device=f"{device_type}:{device_id}")
            super().bind_output(name)

    class Session(ort.InferenceSession):
        def __init__(self, path, options=None, providers=()):
            # The real one also goes on without CUDA if it does not find its libraries.
            is_found = preloaded or "torch" in sys.modules
            self.cuda = next((p[1] for p in providers if p[0] == CUDA and is_found), None)
            super().__init__(path, options, providers=[CPU])

        def get_providers(self):
            return [CUDA, CPU] if self.cuda else [CPU]

        def get_provider_options(self):
            return {CUDA: {key: str(value) for key, value in self.cuda.items()}, CPU: {}}

        def io_binding(self):
            return Binding(self)

        def run(self, *args):
            if self.cuda:
                note("run with copies")
            return super().run(*args)

    def uploaded(array, device_type, device_id):
        note("upload", device=f"{device_type}:{device_id}")
        on_gpu.append(array)  # a value on the CPU only refers to it
        return to_value(array)

    if hasattr(ort, "preload_dlls"):
        ort.preload_dlls = lambda: preloaded.append(True)
    ort.get_available_providers = lambda: [CUDA, CPU]
    ort.InferenceSession, ort.OrtValue.ortvalue_from_numpy = Session, uploaded
