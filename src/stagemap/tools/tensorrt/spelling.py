"""The words of a generated kernel's name, and the operators that they spell.

The words are the compiler's primitives. One operator has several spellings, and a file does not say
which release wrote it, so every spelling is read everywhere.
"""

from __future__ import annotations

import re
from functools import lru_cache

Names = tuple[str, ...]

_SPELT = re.compile(r"__myl_(?:_?bb\d+_\d+_)?([A-Z][A-Za-z0-9]*)")
# A word is cut to four letters, and in some releases to three. Of two that begin alike, the first is meant.
_OPERATORS = """Cast Concat Cos CumSum Expand Floor Ceil Gather GridSample Iota IsNaN Mean Move Relu Reshape
    Resize Round Scatter Sigmoid Sign Silu Slice Sqrt Tanh TopK Split Transpose Gelu"""
_WORDS = {
    **{name[:n].capitalize(): name for name in _OPERATORS.split()[::-1] for n in (3, 4)},
    **dict.fromkeys(("Corr", "Cor"), "Conv"),
    **dict.fromkeys(("Deco", "Dec"), "ConvTranspose"),
    **dict.fromkeys(("Gnor", "Gno"), "GroupNormalization"),
    **dict.fromkeys(("Inor", "Ino"), "InstanceNormalization"),
    **dict.fromkeys(("Repl", "Rep"), "Expand"),
    **dict.fromkeys(("Sele", "Sel"), "Where"),
    "Eql": "Equal",
    "Exp": "Exp",
    "Fc": "MatMul",
    "Gte": "GreaterOrEqual",
    "Gtr": "Greater",
    "Lte": "LessOrEqual",
    "Maxr": "ReduceMax",
    "Minr": "ReduceMin",
}

_VIEW = "(?:cast|reshape|expand|move) "
_CLIP = "(?:min |max |clip ){1,2}"
_INDEXING = "(?:mul|add|sub|div|min|max|floor|round|ceil|cast|reshape|expand|concat|iota) "
# What the compiler lowers an operator to. Left as they are, these steps would claim the model's own.
_LOWERED = [
    (re.compile(rf"(?<![^ ]){steps}"), operator)
    for steps, operator in (
        (rf"neg (?:{_VIEW})*exp (?:{_VIEW})*add (?:div|reciprocal) ", "sigmoid "),
        (r"exp add log (?:lessorequal|lt|greater|greaterorequal) where ", "softplus "),
        (r"max (?=(?:reshape )?sub (?:cast )?exp )", "reducemax "),
        (rf"(?:iota (?:(?:mul|add|sub|div|cast) ){{1,4}}floor (?:{_INDEXING}){{0,32}}gather )+", "resize "),
        (rf"(?:mul |div )?(?:{_CLIP}round |round {_CLIP}|round (?=cast ))(?:cast )?", "quantize "),
        (r"(sqrt|sum) div mul ", r"\1 div "),
    )
]
# To an 8-bit float there is nothing to clip or to round. The result is then only moved, or converted back.
_TO_FLOAT8 = re.compile(r"\bmul cast (?=cast mul |(?:(?:reshape|transpose|slice|concat|move|mul cast) )*$)")


def words(name: str) -> Names:
    """The operators in `__myl_AddReshTran_myl0_3`, or () for any other name. An unknown word is kept."""
    spelt = _SPELT.match(name)
    return tuple(_WORDS.get(word, word) for word in re.findall(r"[A-Z][a-z0-9]*", spelt[1])) if spelt else ()


@lru_cache(maxsize=4096)
def recombined(names: Names, quantized_inputs: int, writes_float8: bool = False) -> Names:
    """Canonical operators, with those that the compiler has lowered put together again."""
    text = "".join(f"{name} " for name in names)
    for steps, operator in _LOWERED:
        text = steps.sub(operator, text)
    if writes_float8:
        text = _TO_FLOAT8.sub("quantize ", text)
    text = text.replace("quantize cast mul ", "quantize dequantize ")
    if quantized_inputs:
        text = re.sub(r"\bcast mul ", "dequantize ", text, count=quantized_inputs)
    return tuple(text.split())
