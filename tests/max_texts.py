"""Synthetic MAX graphs: MLIR in the shape that MAX prints, and .maxviz as Netron's reader describes it."""

MLIR = r"""#loc1 = loc(fused<"  File \22net.py\22, line 7, in forward\0A    y = self.fc(x)\0A">[#loc])
module {
  mo.graph @net<batch>(%arg0: IN) -> OUT attributes {argument_names = ["x"]} {
    %0 = mo.constant.external [name = "fc.weight", align = 4] : !mo.tensor<[16, 4], bf16> loc(#loc)
    %1 = rmo.matmul(%arg0, %0) [note = "a: (b, %9"] : (IN, !mo.tensor<[16, 4], bf16>) -> OUT loc(#loc2)
    %2 = rmo.mo.relu(%1) : (OUT) -> OUT loc(#loc)
    mo.output %2 : OUT
  }
}
#loc = loc(unknown)
#loc2 = #mogg.profile_scope<"fc", #loc1>
""".replace("IN", "!mo.tensor<[batch, 16], bf16>").replace("OUT", "!mo.tensor<[batch, 4], bf16>")


def maxviz(flag=True):
    """A convolution, then a sigmoid that is handed back to PyTorch, then a relu."""
    ops = ["mo.conv", "m_tensor_to_ivalue_list", "aten::sigmoid", "ivalue_list_to_m_tensor", "mo.relu"]
    nodes = [
        {
            "type": {"name": op},
            "inputs": [{"name": "input", "arguments": [i]}],
            "outputs": [{"name": "output", "arguments": [i + 1]}],
            "attributes": [{"name": "is_fallback", "value": flag if op == "aten::sigmoid" else False}],
        }
        for i, op in enumerate(ops)
    ]
    return {"signature": "netron:modular", "format": "Modular v0.0", "graphs": [{"nodes": nodes}]}
