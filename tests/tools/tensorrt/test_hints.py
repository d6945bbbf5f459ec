"""What the reader tells the mapping about a layer."""

import pytest
from synthetic_layers import FP16, INT8, conv, layer, tensor

from stagemap import loading as readers

pytestmark = pytest.mark.filterwarnings("ignore:.*names only")


def nodes(*layers):
    return readers.load_graph({"Layers": list(layers), "Bindings": ["x", "y"]}).nodes


def mentioned(name):
    return {spelling for spellings in nodes(name)[0].hints.mentions for spelling in spellings}


@pytest.mark.parametrize(
    ("name", "sources"),
    [
        ("a + b || c + d", "a b c d"),
        ("a + PWN(PWN(b), k + (Unnamed Layer* 3) [Shuffle] + c)", "a b c k"),
        ("fc.weight + QuantizeLinear_7 + Conv_9 [profile 1]", "fc.weight QuantizeLinear_7 Conv_9"),
        ("/q/MatMul+/k/MatMul_myl2_1", "/q/MatMul /k/MatMul"),
        ("node_linear_1_2 [profile 1]_myl11_3", "node_linear_1_2 node_linear_1"),
        ("/Resize_clone_1", "/Resize"),
        ("{Conv_0,Relu_1}", "Conv_0 Relu_1"),
        ("PWN(f(x), g)", "f(x) g"),
    ],
)
def test_a_name_mentions_its_sources(name, sources):
    assert mentioned(name) >= set(sources.split())


def test_source_names_that_hold_separators_are_offered_whole():
    assert mentioned("x + y + PWN(f(a, b), one, two)") >= {"x + y", "f(a, b)", "one, two"}


def test_the_exact_spelling_comes_first_and_only_one_counter_is_dropped():
    (spellings,) = nodes("node_linear_1_2_myl0_3")[0].hints.mentions
    assert spellings[:2] == ("node_linear_1_2", "node_linear_1")
    assert "node_linear" not in spellings


@pytest.mark.parametrize(
    "name",
    [
        "__myl_AddMul_myl2_4",
        "__mye1+__mye2_myl2_1",
        "_gemm_mha_v2_myl2_2",
        "(Unnamed Layer* 306) [Shuffle]",
        "Reformatting CopyNode for Input Tensor 0 to Conv_1 + Relu_2",
        "reshape_after_Gemm_48",
        "{ForeignNode[a...b]}",
    ],
)
def test_generated_and_inserted_layers_mention_nothing(name):
    assert not mentioned(name)


def test_a_region_spans_its_ends():
    hints = nodes("{ForeignNode[w + (Unnamed Layer* 1) [Shuffle].../a/Reshape + /a/Transpose]}")[0].hints
    assert hints.spans == (("w",), ("/a/Reshape", "/a/Transpose"))


@pytest.mark.parametrize("separator", ["\x1e", "\x1f", ""])
def test_citations_survive_brackets_and_dangling_or_lost_separators(separator):
    metadata = f"[ONNX Layer: a[0]]{separator}[ONNX Layer: b, c]{separator}"
    assert nodes(layer("k", "kgen", ["x"], ["y"], Metadata=metadata))[0].hints.cites == ("a[0]", "b, c")


def pointwise(*calls):
    lines = [f"auto const var{i} = pwgen::i{call};" for i, call in enumerate(calls)]
    return layer(
        "PWN(p)", "PointWiseV2", ["x"], ["y"], Operations=lines, Literals=["0.000000e+00f", "6.0e+00f"]
    )


@pytest.mark.parametrize(
    ("entry", "does"),
    [
        (conv("c", "x", "y", "skip", Activation="RELU"), "Conv Add Relu"),
        (conv("c", "x", "y", "weights", HasResidual=0, Activation="CLIPPED_RELU"), "Conv Clip"),
        (conv("fc.weight + Gemm_3", "x", "y"), "MatMul"),
        (layer("d", "CaskDeconvolutionV2", ["x"], ["y"]), "ConvTranspose"),
        (layer("p", "CaskPooling", ["x"], ["y"], PoolingType="AVERAGE"), "AveragePool"),
        (layer("e", "ElementWise", ["x"], ["y"], ElementWiseOperation="PROD", Activation="RELU"), "Mul Relu"),
        (
            layer("s", "Shuffle", ["x"], ["y"], FirstTranspose=[0, 1], Reshape=[2], SecondTranspose=[1, 0]),
            "Reshape Transpose",
        ),
        (layer("q", "Reformat", ["x"], [tensor("y", INT8)], Origin="QDQ"), "QuantizeLinear"),
        (layer("q", "Reformat", [tensor("x", INT8)], ["y"], Origin="QDQ"), "DequantizeLinear"),
        (layer("q", "Scale", ["x"], [tensor("y", INT8)]), "QuantizeLinear"),
        (layer("s", "Reformat", ["x"], ["y"], Origin="SLICE"), "Slice"),
        (
            pointwise("Neg(arg0)", "Exp(var0)", "Plus(literal1, var1)", "Rcp(var2)", "Mul(var3, arg0)"),
            "Sigmoid Mul",
        ),
        (pointwise("Max(arg0, literal0)", "Max(var0, literal1)"), "Relu Max"),
        (layer("__myl_AddCastMeanEtc_myl0_1", "kgen", ["x"], ["y"]), "Add Cast Mean Etc"),
        (layer("__myl_ResTraCas_myl0_1", "kgen", ["x"], ["y"]), "Reshape Transpose Cast"),
        (layer("_gemm_mha_v2_myl0_1", "kgen", ["x"], ["y"]), "Attention"),
        ("w + /c/q/QuantizeLinear + /c/Conv + PWN(/c/LeakyRelu)", "Conv LeakyRelu"),
    ],
    ids=range(17),
)
def test_what_a_layer_does(entry, does):
    (node,) = nodes(entry)
    assert node.does == tuple(does.split())
    assert node.hints.kernel and not node.hints.inserted


def test_inserted_layers_serve_a_layer_that_works():
    found = nodes(
        layer("Reformatting CopyNode for Input Tensor 0 to {ForeignNode[a...b]}", "Reformat", ["x"], ["r"]),
        layer("dummy_shape_call__mye1_0_myl1_0", "shape_call", [], []),
        layer("Gemm_1_myl1_1", "gemm", ["r"], ["g"]),
        layer("Reformatting CopyNode for Input Tensor 0 to reshape_after_Gemm_1", "NoOp", ["g"], ["s"]),
        layer("reshape_after_Gemm_1", "NoOp", ["s"], ["t"]),
        layer("t copy", "Reformat", ["t"], [tensor("cat", FP16)], Origin="CONCAT"),
        conv("Conv_3", "cat", "y"),
    )
    assert [(node.hints.inserted, node.hints.serves) for node in found] == [
        ("reformat", "Gemm_1_myl1_1"),
        ("bookkeeping", "Gemm_1_myl1_1"),
        (None, None),
        ("reformat", "Gemm_1_myl1_1"),
        ("reformat", "Gemm_1_myl1_1"),
        ("copy", "Conv_3"),
        (None, None),
    ]
    assert (found[5].does, found[5].hints.yields) == (("Concat",), ("t",))


def test_torch_tensorrt_names_give_the_call_and_its_module():
    (node,) = nodes(
        "[CONVOLUTION]-[aten_ops.convolution.default]-[/layer1/0/conv/convolution_2]"
        " + [RELU]-[aten_ops.relu.default]-[/layer1/0/act/relu_1]"
    )
    assert (node.module, node.does) == ("layer1.0.conv", ("convolution", "relu"))
    assert (node.hints.call, node.hints.call_op) == ("convolution_2", "convolution")


def test_untagged_kernels_go_to_the_optimisation_profile_of_their_region():
    names = [
        "__myl_Resh_myl0_0",
        "fc_myl0_1",
        "__myl_Resh_myl1_0",
        "fc [profile 1]_myl1_1",
        "__myl_Cast_myl1_2",
    ]
    assert [node.hints.variant for node in nodes(*names)] == [0, 0, 1, 1, 1]
