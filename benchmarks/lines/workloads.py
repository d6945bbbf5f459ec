"""Programs to score a profiler on. Each gives a callable, and the statements that the stopwatch times.

Marked statements never run inside one another. All other time is one more bucket.
"""

from __future__ import annotations

import inspect
import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

MARK = ["# mark"]
Workload = tuple[Callable[[], object], dict[Any, list[str]]]


def _generation(model: Any, tokens: int) -> Workload:
    from transformers.models.llama import modeling_llama as llama

    rotary: Any = llama.apply_rotary_pos_emb
    if isinstance(rotary, nn.Module):  # some releases of transformers wrap it
        rotary = inspect.getclosurevars(type(rotary).forward).nonlocals["func"]
    attention = ["q_proj", "k_proj", "v_proj", ".update(", "attention_interface(", "reshape", "o_proj"]
    marks = {
        llama.LlamaRMSNorm.forward: ["pow(2)", "rsqrt", "self.weight *"],
        llama.LlamaRotaryEmbedding.forward: ["freqs =", "emb.cos()", "emb.sin()"],
        rotary: ["cos.unsqueeze", "sin.unsqueeze", "q_embed =", "k_embed ="],
        llama.LlamaMLP.forward: ["self.down_proj"],
        llama.LlamaAttention.forward: attention,
        llama.LlamaDecoderLayer.forward: ["residual + "],
        llama.LlamaModel.forward: ["self.embed_tokens", "create_causal_mask"],
        llama.LlamaForCausalLM.forward: ["self.lm_head"],
    }
    prompt = torch.arange(5, 13)[None]
    settings = {"max_new_tokens": tokens, "min_new_tokens": tokens, "do_sample": False, "pad_token_id": 0}
    return lambda: model.generate(prompt, **settings), marks


def smollm(tokens: int = 6) -> Workload:
    """SmolLM2-135M generates. This downloads its weights."""
    from transformers import AutoModelForCausalLM

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    return _generation(AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval(), tokens)


def tiny_llama() -> Workload:
    """So narrow that Python and dispatch are the cost, as in decoding on a GPU."""
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    return _generation(
        LlamaForCausalLM(LlamaConfig(vocab_size=2000, num_hidden_layers=6, **sizes)).eval(), 16
    )


def resnet() -> Workload:
    """ResNet-18, with random weights."""
    from transformers.models.resnet import modeling_resnet as net

    config = net.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    model, image = net.ResNetModel(config).eval(), torch.randn(1, 3, 224, 224)
    marks = {
        net.ResNetConvLayer.forward: ["self.convolution", "self.normalization", "self.activation"],
        net.ResNetShortCut.forward: ["self.convolution", "self.normalization"],
        net.ResNetBasicLayer.forward: ["+=", "self.activation"],
        net.ResNetEmbeddings.forward: ["self.pooler"],
    }
    return torch.no_grad()(lambda: model(image)), marks


def standardise(x: Any) -> Any:
    centred = x - x.mean(-1, keepdim=True)  # mark
    return centred / (centred.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt()  # mark


def attend(x: Any) -> Any:
    scores = x @ x.transpose(-1, -2)  # mark
    weights = scores.softmax(-1)  # mark
    return weights @ x  # mark


def schedule(steps: int) -> float:
    total = 0.0
    for i in range(steps):  # mark
        total += (i % 7) * 0.5
    return total / steps


class Helpers(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.experts = nn.ModuleList(nn.Linear(128, 128) for _ in range(6))

    def mix(self, x: Any) -> Any:
        parts = [expert(x) for expert in self.experts]  # mark
        return sum(part * 0.2 for part in parts)  # mark

    def forward(self, x: Any) -> Any:
        for _ in range(3):
            x = self.mix(standardise(x))
            x = attend(x) * schedule(8000)
            rows = [x[0, i] * 2 for i in range(100)]  # mark
            x = x + torch.stack(rows).mean(0)  # mark
        return x


def helpers() -> Workload:
    """Helper functions, comprehensions, operators without a call, and a loop of plain Python."""
    model, x = Helpers().eval(), torch.randn(2, 192, 128)
    marks = dict.fromkeys([standardise, attend, schedule, Helpers.mix, Helpers.forward], MARK)
    return torch.no_grad()(lambda: model(x)), marks


def overlap(a: list[float], b: list[float]) -> bool:
    width = min(a[2], b[2]) - max(a[0], b[0])
    height = min(a[3], b[3]) - max(a[1], b[1])
    return width > 0 and height > 0


def suppress(boxes: Any, scores: Any, most: int) -> Any:
    kept, order = list[Any](), scores.argsort(descending=True)
    while len(order) and len(kept) < most:
        kept.append(order[0])
        order = order[(boxes[order, :2] - boxes[order[0], :2]).abs().amax(1) > 16]
    return torch.stack(kept)


def detect(model: Any, image: Any, anchors: Any) -> Any:
    pixels = (image.astype(np.float32) / 255 - 0.45) / 0.225  # mark
    x = torch.from_numpy(pixels[::2, ::2].transpose(2, 0, 1).copy())[None]  # mark
    maps = model(x)  # mark
    raw = maps[0].flatten(1).T
    boxes = anchors + raw[:, :4].tanh() * 4  # mark
    keep = suppress(boxes, raw[:, 4].contiguous(), 100)  # mark
    masks = raw[keep, 5:].numpy()[:40] @ raw[:, 5:].numpy().T  # mark
    masks = 1 / (1 + np.exp(-masks.astype(np.float64)))  # mark
    order = np.argsort(masks, axis=1)  # mark
    found = boxes[keep].tolist()
    touching = [sum(overlap(a, b) for b in found) for a in found]  # mark
    best = [raw[i, 4].item() for i in keep]  # mark
    return order, touching, best


def pipeline() -> Workload:
    """A detector: NumPy before it, and suppression, NumPy and plain Python after it."""
    layers = (
        nn.Conv2d(3, 16, 3, 2, 1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, 2, 1),
        nn.ReLU(),
        nn.Conv2d(32, 37, 3, 2, 1),
    )
    model = nn.Sequential(*layers).eval()
    image = np.random.default_rng(0).integers(0, 256, (768, 768, 3), dtype=np.uint8)
    corners = torch.cartesian_prod(torch.arange(48.0), torch.arange(48.0)) * 8
    anchors = torch.cat([corners, corners + 48], 1)
    return torch.no_grad()(lambda: detect(model, image, anchors)), {detect: MARK}


def serve(model: Any, requests: list[str], vocabulary: dict[str, int]) -> str:
    texts = [json.loads(request)["text"] for request in requests]  # mark
    words = [re.findall(r"\w+", text.lower()) for text in texts]  # mark
    ids = torch.tensor([[vocabulary.get(word, 0) for word in each[:48]] for each in words])  # mark
    scores = model(ids)  # mark
    ranked = scores.mean(1).topk(5)  # mark
    counts = Counter(word for each in words for word in each)  # mark
    answers = [dict(zip(i.tolist(), v.tolist(), strict=True)) for v, i in zip(*ranked, strict=True)]  # mark
    return json.dumps([answers, counts.most_common(9)], indent=1)  # mark


def service() -> Workload:
    """A text classifier behind JSON."""
    random = np.random.default_rng(0)
    vocabulary = {f"w{n}": n for n in range(3000)}
    texts = (" ".join(f"W{n}" for n in random.integers(0, 4000, 120)) for _ in range(64))
    requests = [json.dumps({"text": text}) for text in texts]
    model = nn.Sequential(
        nn.Embedding(3000, 96), nn.TransformerEncoderLayer(96, 4, 192, batch_first=True)
    ).eval()
    return torch.no_grad()(lambda: serve(model, requests, vocabulary)), {serve: MARK}


ALL: dict[str, Callable[[], Workload]] = {
    each.__name__: each for each in (smollm, tiny_llama, resnet, helpers, pipeline, service)
}


def build(name: str) -> Workload:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    return ALL[name]()
