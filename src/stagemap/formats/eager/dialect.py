"""What an eager trace means to the mapper. Its operators are ATen's, which PyTorch's dialect spells."""

from __future__ import annotations

from stagemap.formats.eager import rules
from stagemap.mapping.dialect import Dialect

DIALECT = Dialect(compiles=("pytorch",), rules={"record": (rules.marked_nodes, rules.same_order)})
