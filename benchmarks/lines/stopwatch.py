"""The truth: a stopwatch around each marked statement, put there by rewriting its function."""

from __future__ import annotations

import ast
import inspect
import linecache
import time
import types
from collections.abc import Callable
from typing import Any

import numpy as np

_STATEMENTS = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return | ast.Expr | ast.For
_LAP_NS = 150  # about what one reading costs


class Stopwatch:
    def __init__(self, marks: dict[Any, list[str]]) -> None:
        """`marks` is {function: texts}. A statement is marked if its first line holds one of the texts."""
        self.labels: list[str] = []
        self.bucket_of: dict[tuple[str, int], int] = {}  # by file and line
        functions = {inspect.unwrap(function): texts for function, texts in marks.items()}
        self.functions = list(functions)
        self._codes = [(f, f.__code__, self._rewritten(f.__code__, texts)) for f, texts in functions.items()]

    def _rewritten(self, code: types.CodeType, texts: list[str]) -> types.CodeType:
        source, watch = linecache.getlines(code.co_filename), self
        last = max(line for *_, line in code.co_lines() if line)

        class Wrap(ast.NodeTransformer):
            def visit(self, node: Any) -> Any:
                is_inside = isinstance(node, _STATEMENTS) and code.co_firstlineno <= node.lineno <= last
                if not (is_inside and any(text in source[node.lineno - 1] for text in texts)):
                    return self.generic_visit(node)
                bucket = len(watch.labels)
                watch.labels.append(source[node.lineno - 1].strip()[:60])
                watch.bucket_of |= {
                    (code.co_filename, n): bucket for n in range(node.lineno, node.end_lineno + 1)
                }
                before, block = ast.parse(f"_lap(-1)\ntry: pass\nfinally: _lap({bucket})").body
                vars(block)["body"] = [node]
                return [before, block]

        waiting = [compile(Wrap().visit(ast.parse("".join(source))), code.co_filename, "exec")]
        while (waiting[-1].co_name, waiting[-1].co_firstlineno) != (code.co_name, code.co_firstlineno):
            waiting += [each for each in waiting.pop().co_consts if isinstance(each, types.CodeType)]
        return waiting[-1]

    def run(self, function: Callable[[], object]) -> Any:
        """The nanoseconds of each marked statement in one call, and last those of the rest."""
        spent, now, last = [0] * (len(self.labels) + 1), time.perf_counter_ns, 0

        def lap(bucket: int) -> None:
            nonlocal last
            t = now()
            spent[bucket] += t - last - _LAP_NS
            last = t

        for each, _, timed in self._codes:
            each.__code__, each.__globals__["_lap"] = timed, lap
        try:
            last = now()
            function()
            lap(-1)
        finally:
            self.restore()
        return np.array(spent, float)

    def restore(self) -> None:
        for each, plain, _ in self._codes:
            each.__code__ = plain

    def of_stacks(self, times: dict[Any, Any]) -> Any:
        """{stack of (file, line): time}, summed by the marked statement that is on the stack."""
        buckets = np.zeros(len(self.labels) + 1)
        for stack, spent in times.items():
            buckets[next((self.bucket_of[frame] for frame in stack if frame in self.bucket_of), -1)] += spent
        return buckets

    def of_table(self, table: Any) -> Any:
        """The same from stagemap's `timings(by="location")`, whose files have short names."""
        buckets = np.zeros(len(self.labels) + 1)
        totals = dict(zip(table.location, table.total_ms, strict=True))
        for (file, line), bucket in self.bucket_of.items():
            buckets[bucket] += sum(
                ms for place, ms in totals.items() if f"{file}:{line}".endswith(f"/{place}")
            )
        buckets[-1] = max(table.time_ms.sum() - buckets.sum(), 0)
        return buckets


def right(measured: Any, truth: Any) -> float:
    """The share of the time that is in the right bucket."""
    return float(np.minimum(measured / measured.sum(), truth / truth.sum()).sum())
