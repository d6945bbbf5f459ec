"""What Inductor's stage means to the mapper. Its operators are ATen's, which PyTorch's dialect spells."""

from __future__ import annotations

from stagemap.formats.inductor import rules
from stagemap.mapping.dialect import Dialect

DIALECT = Dialect(
    provenance="partial",
    compiles=("pytorch",),
    ordered_kernels=False,
    rules={"record": (rules.traced_calls, rules.unrecorded_work)},
)
