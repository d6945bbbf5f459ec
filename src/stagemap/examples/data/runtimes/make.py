"""Make the "runtimes" example: one model, profiled on every runtime that runs on a CPU.

Run `python make.py` in this folder, on an idle machine. It needs stagemap[profile,onnxruntime] and a C++
compiler, and overwrites the capture here. The weights are random, so only the timings mean anything.
"""

import re
from pathlib import Path

import torch
from model import Tokenizer

import stagemap
from stagemap.tools.torch import programs

HERE = Path(__file__).parent

if __name__ == "__main__":
    # Keep this machine's folders out of the files.
    programs.shown_name = lambda file: re.sub(r".*/site-packages/|.*/", "", file, count=1)
    (HERE / "model.pt2").unlink(missing_ok=True)  # it is edited below, so a capture would not replace it
    torch.manual_seed(0)
    runtimes = ["eager", "inductor", "onnxruntime", "openvino"]
    ws = stagemap.profile(Tokenizer(), torch.randn(1, 3, 160, 160), runtimes=runtimes, folder=HERE, threads=1)
    print(ws.summary(), ws.compare_all(by="location").head(), ws.findings()["rule"], sep="\n")

    program = torch.export.load(HERE / "model.pt2")
    program.example_inputs = None  # larger than all the weights
    torch.export.save(program, HERE / "model.pt2")
