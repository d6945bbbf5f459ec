"""Five models so narrow that their files can be kept with the weights, and the benchmarks' deep Llama."""

# mypy: allow-subclassing-any
from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evaluation.generate.models.example import Example, floats, tokens
from evaluation.generate.models.library import wrapped

TEXT = {"vocab_size": 128, "hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
LLAMA = {**TEXT, "num_key_value_heads": 2, "use_cache": False}


class ConvNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 6, 5), nn.Conv2d(6, 16, 5)
        self.fc1, self.fc2, self.fc3 = nn.Linear(400, 120), nn.Linear(120, 84), nn.Linear(84, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(F.relu(self.conv1(x)), (2, 2))
        x = F.max_pool2d(F.relu(self.conv2(x)), 2)
        x = torch.flatten(x, 1)
        x = F.relu(self.fc1(x))
        x = F.relu(self.fc2(x))
        return self.fc3(x)


def dynamic(build: Callable[[], Example]) -> Callable[[], Example]:
    """With any batch size and length."""
    return lambda: replace(build(), dynamic_axes=(0, 1))


MODELS: dict[str, Callable[[], Example]] = {
    "convnet": lambda: Example(ConvNet(), floats(1, 1, 32, 32, name="x")),
    "resnet18": wrapped(
        "ResNetForImageClassification",
        floats(1, 3, 64, 64, name="pixel_values"),
        layer_type="basic",
        depths=[2] * 4,
        embedding_size=16,
        hidden_sizes=[16, 32, 48, 64],
        num_labels=10,
    ),
    "bert": wrapped(
        "BertForSequenceClassification",
        tokens(2, 12),
        **TEXT,
        num_hidden_layers=3,
        max_position_embeddings=64,
    ),
    "gpt2": dynamic(
        wrapped(
            "GPT2LMHeadModel",
            tokens(2, 12, dynamic=True),
            vocab_size=128,
            n_embd=32,
            n_layer=2,
            n_head=4,
            n_positions=64,
            use_cache=False,
            bos_token_id=0,
            eos_token_id=1,
            attn_implementation="eager",
        )
    ),
    "llama": dynamic(wrapped("LlamaForCausalLM", tokens(2, 12, dynamic=True), **LLAMA, num_hidden_layers=2)),
}
DEEP_LLAMA = dynamic(
    wrapped(
        "LlamaForCausalLM",
        lambda probe: {"input_ids": torch.randint(0, 200, (2, 16))},
        **{**LLAMA, "vocab_size": 256, "hidden_size": 64, "intermediate_size": 128},
        num_hidden_layers=32,
    )
)
