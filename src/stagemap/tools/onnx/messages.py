"""The ONNX messages that stagemap reads, declared to protobuf's own parser.

Importing `onnx` brings NumPy and the schemas of all operators with it, which takes longer than reading a
large model. These are the same messages in a pool of their own. Fields that are left out are skipped when a
model is parsed. A test holds the table against onnx's.
"""

from __future__ import annotations

from typing import Any

from google.protobuf import descriptor_pool, message_factory

from stagemap.tools.onnx import wire

# Each field is `name=number:type`, and `*` marks a repeated one. An enumeration is read as its number.
FIELDS = {
    "Model": "ir_version=1:int64 producer_name=2:string producer_version=3:string doc_string=6:string "
    "graph=7:Graph opset_import=8:*Opset metadata_props=14:*Entry functions=25:*Function",
    "Opset": "domain=1:string version=2:int64",
    "Entry": "key=1:string value=2:string",
    "Graph": "node=1:*Node name=2:string initializer=5:*Tensor input=11:*ValueInfo output=12:*ValueInfo "
    "value_info=13:*ValueInfo sparse_initializer=15:*SparseTensor metadata_props=16:*Entry",
    "Function": "name=1:string input=4:*string output=5:*string node=7:*Node domain=10:string "
    "attribute_proto=11:*Attribute value_info=12:*ValueInfo overload=13:string",
    "Node": "input=1:*string output=2:*string name=3:string op_type=4:string attribute=5:*bytes "
    "doc_string=6:string domain=7:string overload=8:string metadata_props=9:*bytes",
    "Attribute": "name=1:string f=2:float i=3:int64 s=4:bytes t=5:Tensor g=6:Graph floats=7:*float "
    "ints=8:*int64 strings=9:*bytes graphs=11:*Graph type=20:int32 ref_attr_name=21:string "
    "sparse_tensor=22:SparseTensor",
    "Tensor": "dims=1:*int64 data_type=2:int32 float_data=4:*float int32_data=5:*int32 string_data=6:*bytes "
    "int64_data=7:*int64 name=8:string raw_data=9:bytes double_data=10:*double uint64_data=11:*uint64 "
    "external_data=13:*Entry data_location=14:int32",
    "SparseTensor": "values=1:Tensor indices=2:Tensor dims=3:*int64",
    "ValueInfo": "name=1:string type=2:bytes metadata_props=4:*bytes",
    "Type": "tensor_type=1:TensorType",
    "TensorType": "elem_type=1:int32 shape=2:Shape",
    "Shape": "dim=1:*Dimension",
    "Dimension": "dim_value=1:int64 dim_param=2:string",
}
# The numbers that descriptor.proto gives these types.
_TYPES = {"double": 1, "float": 2, "int64": 3, "uint64": 4, "int32": 5, "string": 9, "bytes": 12}
_MESSAGE, _OPTIONAL, _REPEATED = 11, 1, 3


def _field_descriptor(spelt: str) -> bytes:
    name, _, rest = spelt.partition("=")
    number, _, kind = rest.partition(":")
    label, kind = _REPEATED if kind.startswith("*") else _OPTIONAL, kind.removeprefix("*")
    # FieldDescriptorProto: name is field 1, number 3, label 4, type 5 and type_name 6.
    numbers = bytes([3 << 3, int(number), 4 << 3, label, 5 << 3, _TYPES.get(kind, _MESSAGE)])
    message = b"" if kind in _TYPES else wire.field(6, f".{kind}".encode())
    return wire.field(1, name.encode()) + numbers + message


def _file_descriptor() -> bytes:
    """A serialised FileDescriptorProto: message_type is its field 4, and a message's fields are field 2."""
    messages = (
        wire.field(
            4, wire.field(1, name.encode()), *(wire.field(2, _field_descriptor(f)) for f in spelt.split())
        )
        for name, spelt in FIELDS.items()
    )
    return wire.field(1, b"stagemap_onnx.proto") + b"".join(messages)


def _message_class(name: str) -> Any:
    descriptor = _POOL.FindMessageTypeByName(name)
    if hasattr(message_factory, "GetMessageClass"):
        return message_factory.GetMessageClass(descriptor)
    return message_factory.MessageFactory(_POOL).GetPrototype(descriptor)  # before protobuf 4.22


_POOL = descriptor_pool.DescriptorPool()
_POOL.AddSerializedFile(_file_descriptor())

Model, Tensor, Attribute, Entry, Type = map(_message_class, ("Model", "Tensor", "Attribute", "Entry", "Type"))
