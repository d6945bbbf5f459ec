"""Architectures from the transformers library, built from their configurations."""

# mypy: allow-subclassing-any
from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import transformers as hf

from evaluation.generate.models.example import Example, Inputs, floats, tokens

ENCODER = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = {**ENCODER, "vocab_size": 512, "max_position_embeddings": 128}
DECODER = {**TEXT, "use_cache": False, "bos_token_id": 0, "eos_token_id": 1}
VISION = {**ENCODER, "image_size": 128, "patch_size": 16}
IMAGES, TOKENS = floats(1, 3, 128, 128, name="pixel_values"), tokens(1, 64)


class Wrap(torch.nn.Module):
    """Gives a library model positional inputs and plain tensors as outputs."""

    def __init__(self, model: torch.nn.Module, names: list[str], outputs: int) -> None:
        super().__init__()
        self.model, self.names, self.outputs = model, names, outputs

    def forward(self, *inputs: torch.Tensor) -> Any:
        results = self.model(**dict(zip(self.names, inputs, strict=True)))
        return results[0] if self.outputs == 1 else results[: self.outputs]


def wrapped(name: str, inputs: Inputs, outputs: int = 1, /, **settings: Any) -> Callable[[], Example]:
    def build() -> Example:
        kind = getattr(hf, name)
        model = kind(kind.config_class(**settings))
        return Example(Wrap(model, list(inputs(0)), outputs), inputs)

    return build


def detr() -> Example:
    backbone = hf.ResNetConfig(
        depths=[1] * 4, embedding_size=32, hidden_sizes=[64, 64, 128, 256], out_features=["stage4"]
    )
    sizes = {"encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 512, "decoder_ffn_dim": 512}
    return wrapped("DetrForObjectDetection", IMAGES, 2, backbone_config=backbone, num_queries=32, **sizes)()


def whisper() -> Example:
    sizes = {"d_model": 256, "encoder_layers": 2, "encoder_attention_heads": 4, "encoder_ffn_dim": 512}
    config = hf.WhisperConfig(**sizes, decoder_layers=0, max_source_positions=128)
    model = Wrap(hf.WhisperModel(config).encoder, ["input_features"], 1)
    return Example(model, floats(1, 80, 256, name="input_features"))


MODELS: dict[str, Callable[[], Example]] = {
    "detr": detr,
    "yolos": wrapped(
        "YolosForObjectDetection", IMAGES, 2, **ENCODER, image_size=[128, 128], num_detection_tokens=15
    ),
    "vit": wrapped("ViTForImageClassification", IMAGES, **VISION, attn_implementation="eager"),
    "deit": wrapped("DeiTForImageClassificationWithTeacher", IMAGES, **VISION),
    "dinov2": wrapped("Dinov2Model", IMAGES, **VISION, mlp_ratio=2),
    "swin": wrapped(
        "SwinForImageClassification",
        IMAGES,
        image_size=128,
        embed_dim=64,
        depths=[2, 1],
        num_heads=[2, 4],
        window_size=8,
        attn_implementation="eager",
    ),
    "convnext": wrapped(
        "ConvNextForImageClassification", IMAGES, num_stages=2, hidden_sizes=[64, 128], depths=[2, 2]
    ),
    "segformer": wrapped(
        "SegformerForSemanticSegmentation",
        IMAGES,
        num_encoder_blocks=2,
        depths=[1, 1],
        hidden_sizes=[64, 128],
        num_attention_heads=[1, 2],
    ),
    "bert-wide": wrapped("BertModel", TOKENS, 2, **TEXT),
    "roberta": wrapped("RobertaForSequenceClassification", TOKENS, **TEXT, attn_implementation="eager"),
    "distilbert": wrapped(
        "DistilBertForMaskedLM", TOKENS, vocab_size=512, dim=256, hidden_dim=512, n_layers=2, n_heads=4
    ),
    "albert": wrapped("AlbertModel", TOKENS, 2, **TEXT),
    "gpt2-wide": wrapped(
        "GPT2LMHeadModel",
        TOKENS,
        vocab_size=512,
        n_embd=256,
        n_layer=2,
        n_head=4,
        n_positions=128,
        use_cache=False,
        bos_token_id=0,
        eos_token_id=1,
    ),
    "llama-wide": wrapped("LlamaForCausalLM", TOKENS, **DECODER, num_key_value_heads=2),
    "qwen3": wrapped("Qwen3ForCausalLM", TOKENS, **DECODER, num_key_value_heads=2, head_dim=64),
    "opt": wrapped("OPTForCausalLM", TOKENS, **DECODER, ffn_dim=512, word_embed_proj_dim=256),
    "phi": wrapped("PhiForCausalLM", TOKENS, **DECODER, attn_implementation="eager"),
    "whisper": whisper,
    "wav2vec2": wrapped(
        "Wav2Vec2ForCTC",
        floats(1, 2600, name="input_values"),
        **ENCODER,
        conv_dim=[128] * 4,
        conv_stride=[5, 2, 2, 2],
        conv_kernel=[10, 3, 3, 2],
        num_conv_pos_embeddings=32,
    ),
}
