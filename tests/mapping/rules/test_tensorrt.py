"""The rules of TensorRT's dialect."""

from sketches import Mapped, engine, model

QUANTIZED = "q = QuantizeLinear(x); dq = DequantizeLinear(q); "
QUANTIZING = "Q = __myl_MulMinMaxRounCast(x); "


def test_the_kernel_behind_an_integer_product_scales_its_result():
    source = model(QUANTIZED + "fc = MatMul(dq, w); y = Tanh(fc)")
    m = Mapped(source, engine(QUANTIZING + "FC = gemm(Q, name='fc_myl0_1'); Y = __myl_MulTanh(FC)", int8="Q"))
    assert m.groups == {"Q": "q", "FC": "dq fc", "Y": "dq fc y"}
    assert m.rule("fc", "Y") == "rescaling_kernel"


def test_reserve_rescaling_keeps_that_kernel_from_a_multiplication_of_the_model():
    source = model(
        QUANTIZED + "fc = MatMul(dq, w); bias = Add(fc, b); scaled = Mul(bias, 3.0); y = Erf(scaled)"
    )
    layers = "FC = gemm(Q, name='fc_myl0_1'); S = __myl_MulAdd(FC); Y = __myl_MulErf(S)"
    m = Mapped(source, engine(QUANTIZING + layers, int8="Q"))
    assert m.groups == {"Q": "q", "FC": "dq fc", "S": "dq fc bias", "Y": "scaled y"}


def test_a_kernel_that_scales_merged_integer_products_belongs_to_them_all():
    source = model(QUANTIZED + "a = MatMul(dq, w); b = MatMul(dq, v); y = Max(a, b)")
    layers = "AB = gemm(Q, name='a+b_myl0_1'); S = __myl_Mul(AB); Y = __myl_SlicSlicMax(S)"
    m = Mapped(source, engine(QUANTIZING + layers, int8="Q", AB=(4, 16), S=(4, 16)))
    assert m.groups == {"Q": "q", "AB": "dq a b", "S": "dq a b", "Y": "y"}
    assert m.link("a", "S").evidence == "quantized"
    assert m.rule("a", "S") == "reserve_rescaling"


def test_an_addition_moves_to_the_kernel_that_has_its_operand_and_its_consumer():
    source = model("fc = MatMul(x, w); a = Tanh(fc); sum = Add(a, x); y = Erf(sum)")
    m = Mapped(source, engine("FC = gemm(x); K1 = __myl_Add(FC, x); K2 = __myl_TanhErf(K1, FC, x)"))
    assert m.groups["K2"] == "a sum y"
    assert m.rule("sum", "K2") == "restore_order"
    assert "restore_order refused: the kernel runs before an operand" in m.why("sum", "K1")


def test_padding_an_operand_and_cutting_the_result_belong_to_the_product():
    source = model("a = Tanh(x); b = Erf(x); y = MatMul(a, b)", x=("batch", 6, 6))
    layers = """
        A = __myl_Tanh(x); B = __myl_Erf(x)
        PAD = __myl_MoveReplConc(B); FC = gemm(A, PAD); CUT = __myl_Slic(FC)
    """
    m = Mapped(source, engine(layers, x=(-1, 6, 6), PAD=(-1, 6, 8), FC=(-1, 6, 8)))
    assert m.groups == {"A": "a", "B": "b", "PAD": "y", "FC": "y", "CUT": "y"}
    assert m.rule("y", "PAD") == m.rule("y", "CUT") == "padding_kernels"


def test_a_table_of_positions_is_in_the_kernel_that_needs_it():
    source = model("rows = Gather(table, [0, 1, 2, 3]); sum = Add(x, rows); y = MatMul(sum, w)")
    m = Mapped(source, engine("A = __myl_IotaGathAdd(x); B = gemm(A)"))
    assert m.groups == {"A": "rows sum", "B": "y"}
    assert m.rule("rows", "A") == "inlined_tables"


def test_a_kernel_whose_name_is_cut_short_takes_the_work_in_its_place():
    source = model("fc = MatMul(x, w); a = Tanh(fc); b = Exp(a); c = Sqrt(b); y = MatMul(c, v)")
    m = Mapped(source, engine("A = gemm(x); B = __myl_Tanh(A); C = __myl_ReshEtc(B); D = gemm(C)"))
    assert m.groups == {"A": "fc", "B": "a", "C": "b c", "D": "y"}
    assert m.link("b", "C").confidence == "matched"
    assert m.rule("b", "C") == "unlisted_operators"
