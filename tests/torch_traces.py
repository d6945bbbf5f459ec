"""Synthetic torch.profiler traces, for what a CPU cannot record: kernels, CUDA graphs, odd clocks."""

import itertools


class Trace:
    """Events are laid one after another. Times are in microseconds."""

    def __init__(self, device=None):
        self.events, self.now, self.tid = [], 1000, 1
        self.device = device
        self._correlations = itertools.count(1)

    def add(self, name, cat, dur, args=None, **fields):
        event = {"ph": "X", "cat": cat, "name": name, "pid": 1, "tid": self.tid, "ts": self.now, "dur": dur}
        self.events.append({**event, "args": args or {}, **fields})
        return self.events[-1]

    def op(self, name, dur=10, dims=(), kernels=()):
        """An operator, which launches `kernels`: pairs of a name and a duration."""
        start = self.now
        self.add(name, "cpu_op", dur, {"Input Dims": list(dims), "Input type": ["float"] * len(dims)})
        for kernel in kernels:
            self.launch("cudaLaunchKernel", [kernel])
        self.now = start + dur + 2

    def launch(self, call, kernels):
        self.now += 1
        # A wrong "External id", as older releases wrote it.
        args = {"correlation": next(self._correlations), "External id": 1, "device": 0}
        self.add(call, "cuda_driver" if call.startswith("cuL") else "cuda_runtime", 1, args)
        for n, (name, dur) in enumerate(kernels):
            cat = "gpu_memcpy" if name.startswith("Memcpy") else "kernel"
            self.add(name, cat, dur, args, pid=0, tid=7, ts=self.now + 50 + n)
        self.now += 1

    def inside(self, name, body, cat="user_annotation"):
        event = self.add(name, cat, 0)
        self.now += 1
        body()
        event["dur"] = self.now - event["ts"]
        self.now += 2

    def runs(self, count, body, name="run"):
        for _ in range(count):
            self.inside(name, body)
        return self.document()

    def document(self):
        devices = [{"id": 0, "name": self.device}] if self.device else []
        return {"schemaVersion": 1, "deviceProperties": devices, "traceEvents": self.events}
