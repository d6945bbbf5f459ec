"""A node's precision is the type of its arithmetic."""

import pytest
import synthetic_layers as made
from onnx import TensorProto, helper
from synthetic_layers import layer, tensor

import stagemap

pytestmark = pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")


@pytest.mark.parametrize(
    ("name", "kind", "reads", "writes", "tactic", "precision"),
    [
        ("fc", "gemm", "Float Int8 Int8", "Float", "sm80_xmma_gemm_i8f32_i8i32_f32_tn_n", "int8"),
        ("fc", "gemm", "Float Int8 Int8", "Float", "", "int8"),
        ("fc", "gemm", "Half Int8", "Half", "", "float16"),
        ("fc", "gemm", "Half", "Half", "sm80_xmma_gemm_f16f16_f16f32_f32_tn_n", "float16"),
        ("fc", "gemm", "Float", "Float", "sm80_xmma_gemm_f32f32_tf32f32_f32_tn_n", "float32"),
        ("fc", "gemm", "Float FP8 FP8", "Half", "sm90_xmma_gemm_e4m3f16_e4m3f32_f32_tn_n", "float8_e4m3fn"),
        ("c", "CaskConvolution", "", "", "turing_fp16_i8816cudnn_int8_256x64_ldg16", "int8"),
        ("__myl_CastMeanSubMulMeanAddSqrtDivMulCast_myl0_0", "kgen", "Half", "Half", "", "float32"),
        ("__myl_MeanSubMulMeanAddSqrtDivMul_myl0_0", "kgen", "Half", "Half", "", "float16"),
        ("__myl_CastGathMeanSubMul_myl0_0", "kgen", "Int64 Half", "Half", "", "float16"),
        ("__myl_FcAddDivCastErfCastAddMulMul_myl0_0", "fusion", "Half", "Half", "", "float16"),
    ],
)
def test_an_engines_layer(tmp_path, name, kind, reads, writes, tactic, precision):
    inputs, outputs = (
        [tensor(f"{dtype}{i}", dtype) for i, dtype in enumerate(s.split(), n)]
        for n, s in ((0, reads), (9, writes))
    )
    file = made.engine(tmp_path, [layer(name, kind, inputs, outputs, TacticName=tactic)], timed=False)
    assert stagemap.load(file).nodes.precision[0] == precision


@pytest.mark.parametrize(
    ("op", "types", "attributes", "precision"),
    [
        ("DynamicQuantizeMatMul", "FLOAT INT8 FLOAT", {}, "int8"),
        ("MatMulIntegerToFloat", "UINT8 INT8 FLOAT FLOAT", {}, "uint8"),
        ("QGemm", "INT8 FLOAT INT8 INT8 FLOAT INT8", {}, "int8"),
        ("QAttention", "UINT8 INT8 FLOAT FLOAT FLOAT", {}, "uint8"),
        ("MatMulNBits", "FLOAT UINT8 FLOAT", {}, "float32"),
        ("MatMulNBits", "FLOAT UINT8 FLOAT", {"accuracy_level": 4}, "int8"),
    ],
)
def test_an_operator_that_writes_float(op, types, attributes, precision):
    inputs = [
        helper.make_tensor_value_info(f"i{k}", getattr(TensorProto, dtype), [4, 4])
        for k, dtype in enumerate(types.split())
    ]
    node = helper.make_node(op, [each.name for each in inputs], ["y"], domain="com.microsoft", **attributes)
    graph = helper.make_graph(
        [node], "g", inputs, [helper.make_tensor_value_info("y", TensorProto.FLOAT, [4, 4])]
    )
    assert stagemap.load(helper.make_model(graph)).nodes.precision[0] == precision
