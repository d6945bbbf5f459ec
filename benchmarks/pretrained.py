"""Two pretrained models as ONNX files, with real inputs that need no data set.

The photographs ship in scikit-image, scikit-learn and Matplotlib. The sentences are from the descriptions
of scikit-learn's data sets. The held-out inputs share no photograph and no sentence with the others.
"""

from __future__ import annotations

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Sample = dict[str, NDArray[Any]]

MODELS = {"resnet-50": "microsoft/resnet-50", "minilm": "sentence-transformers/all-MiniLM-L6-v2"}
_PHOTOGRAPHS = {
    "skimage/data": """astronaut.png brick.png camera.png chelsea.png clock_motion.png coffee.png coins.png
        grass.png gravel.png hubble_deep_field.jpg moon.png motorcycle_left.png rocket.jpg""",
    "sklearn/datasets/images": "china.jpg flower.jpg",
    "matplotlib/mpl-data/sample_data": "grace_hopper.jpg",
}
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's channels


def samples(model: str, count: int, *, held_out: bool) -> list[Sample]:
    return (_crops if model == "resnet-50" else _sentences)(count, int(held_out))


def export(model: str, path: Path) -> None:
    """A classifier that gives logits, or an encoder that gives one mean-pooled vector for a sentence."""
    import torch
    import transformers

    is_image = model == "resnet-50"
    loader = transformers.AutoModelForImageClassification if is_image else transformers.AutoModel

    class Wrapped(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = loader.from_pretrained(MODELS[model])

        def forward(self, x: Any) -> Any:
            result = self.model(x)
            return result.logits if is_image else result.last_hidden_state.mean(1)

    example = torch.from_numpy(samples(model, 1, held_out=False)[0]["x"])
    shapes = None if is_image else ({1: torch.export.Dim("tokens", max=512)},)
    program = torch.onnx.export(Wrapped().eval(), (example,), dynamic_shapes=shapes, verbose=False)
    program.save(path, external_data=False)


def _installed(folder: str) -> Path:
    package, _, rest = folder.partition("/")
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise SystemExit("The inputs come from packages: pip install scikit-image scikit-learn matplotlib")
    return Path(spec.origin).parent / rest


def _crops(count: int, half: int) -> list[Sample]:
    from PIL import Image

    paths = [_installed(folder) / name for folder, names in _PHOTOGRAPHS.items() for name in names.split()]
    photographs = [Image.open(path).convert("RGB") for path in paths[half::2]]
    random, crops = np.random.default_rng(half), []
    for number in range(count):
        image = photographs[number % len(photographs)]
        side = int(min(image.size) * random.uniform(0.6, 1))
        left, top = (int(random.integers(size - side + 1)) for size in image.size)
        pixels = np.asarray(image.crop((left, top, left + side, top + side)).resize((224, 224))) / 255
        crops.append({"x": ((pixels - _MEAN) / _DEVIATION).transpose(2, 0, 1)[None].astype("f", order="C")})
    return crops


def _sentences(count: int, half: int) -> list[Sample]:
    from transformers import AutoTokenizer

    documents = sorted(_installed("sklearn/datasets/descr").glob("*.rst"))
    text = " ".join(" ".join(path.read_text(encoding="utf-8").split()) for path in documents)
    sentences = sorted(set(re.findall(r"\b[A-Z][a-z]*,?(?: [\w,'()%/-]+){5,60}\.", text)))
    shuffled = np.random.default_rng(0).permutation(sentences)
    chosen = (shuffled[::-1] if half else shuffled)[:count]
    assert count <= len(sentences) * (1 + half) // 3, "the two sets of sentences would overlap"
    tokenizer = AutoTokenizer.from_pretrained(MODELS["minilm"])
    return [{"x": np.array([tokenizer(str(sentence))["input_ids"]], np.int64)} for sentence in chosen]
