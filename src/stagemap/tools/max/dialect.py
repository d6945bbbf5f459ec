"""MAX's own spellings of operators."""

from __future__ import annotations

from stagemap.ir import ops
from stagemap.mapping.dialect import Dialect

_OPERATORS = {
    "attention": {
        f"matmul {ops.SOFTMAX} matmul": """nomaskflashattentioncpu maskedflashattentioncpu
            maskedflashattentiongpu""",
    },
    "pool": {
        "maxpool": "maxpoolceilmodetrue",
        "sum": "avgpoolceilmodetrue",
    },
    "reduce": {"sum": "reduceadd"},
    "activation": {
        ops.SOFTMAX: "reducesoftmax",
        f"{ops.SOFTMAX} log": "reducelogsoftmax",
    },
    "index": {"pad": "padconstant"},
    "view": {
        "reshape": "staticreshape squeezeshape unsqueezeshape",
        "transpose": "layouttransform",
        "expand": "staticbroadcastto",
        "identity": "rebind rebindtensorshape transfer",
    },
    "constant": {"constant": "constantexternal constantscalar"},
    "bookkeeping": {"check": "chaincreate"},
}

DIALECT = Dialect(operators=_OPERATORS, own_code="(site|dist)-packages/max|max/(graph|nn|experimental)")
