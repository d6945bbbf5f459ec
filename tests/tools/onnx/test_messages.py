"""The reader's own declaration of ONNX's messages agrees with onnx's, and spares importing it."""

import subprocess
import sys

import numpy as np
import onnx
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_layers import model, node

import stagemap
from stagemap import examples
from stagemap.tools.onnx import messages


def test_every_field_is_as_onnx_declares_it():
    def repeats(field):
        return field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED

    later = {
        "AttributeProto": messages.Attribute,
        "StringStringEntryProto": messages.Entry,
        "TypeProto": messages.Type,
    }
    pairs, seen = [(messages.Model.DESCRIPTOR, onnx.ModelProto.DESCRIPTOR)], set()
    while pairs:
        ours, theirs = pairs.pop()
        seen.add(ours.name)
        for field in ours.fields:
            other = theirs.fields_by_name[field.name]
            kind = other.TYPE_INT32 if other.type == other.TYPE_ENUM else other.type
            inner = field.message_type
            if other.message_type and not inner:  # kept as bytes, and decoded once for all that are equal
                kind, inner = other.TYPE_BYTES, later[other.message_type.name].DESCRIPTOR
            assert (field.number, field.type, repeats(field)) == (other.number, kind, repeats(other))
            if inner and inner.name not in seen:
                pairs.append((inner, other.message_type))
    assert seen == set(messages.FIELDS)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1))
def test_a_float_attribute_is_short_and_exact(values):
    stage = stagemap.load(model([node("Custom", "n", ["x"], "y", scales=[*values, 1e-5])]))
    *found, last = stage.nodes.attributes[0]["scales"]
    assert (np.array(found, "f").tolist(), last) == (values, 1e-5)


def test_reading_a_model_imports_neither_onnx_nor_numpy():
    code = "import sys, stagemap; stagemap.load(sys.argv[1]); print({'onnx', 'numpy'} & set(sys.modules))"
    path = examples.folder("resnet") / "qat.onnx"
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).strip() == "set()"
