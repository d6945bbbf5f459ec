"""What OpenVINO's layers mean."""

from __future__ import annotations

from stagemap.mapping.dialect import Dialect
from stagemap.mapping.seeds import provenance
from stagemap.tools.openvino import names, operators, rules

DIALECT = Dialect(
    operators=operators.VOCABULARY,
    provenance="partial",
    compiles=("onnx", "openvino_ir"),
    rules={
        "record": (rules.original_names, rules.exported_calls, rules.product_before_its_bias),
        "search": (rules.first_steps, rules.rest_of_pattern),
        "finish": (rules.own_conversions,),
    },
    constraints=(rules.norm_matched_by_light_work, rules.bias_apart_from_its_convolution),
    skips=(provenance.cited_names,),  # it would take the names of tensors and generated ones for faults
    cited=lambda name: (names.operator_of(name), names.module_of(name)),
    is_generated=names.is_generated,
)
