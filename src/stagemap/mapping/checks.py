"""Checks of the links to a compiler's kernels that need no truth. A link's probability rests on them.

A compiler's next release will spell something that nobody has taught the mapper. That shows: words stay
unexplained, nodes land in kernels that do not list them, sizes differ, or work runs before its operands.
"""

from __future__ import annotations

from itertools import groupby

from stagemap.ir import ops
from stagemap.mapping.dataflow.roles import UNLISTED, Role
from stagemap.mapping.links import grouped
from stagemap.mapping.state import Made, State

Checks = dict[str, float]  # each from 0, if it passes, to 1. One that passes may be left out.

_CLEAR = 3.0  # a margin over the best rival beyond which more makes no difference
_TIE = 0.3
_ALIKE = 5  # computing words at the start of two names that make them alike, however they end
_LONG = 8  # products in a row that no name places
_FEW = 6  # neighbours of a node that are looked at, which keeps the work linear
NAMED = ("name", "metadata")
_ROLES = {Role.VIEW: "view", Role.NOOP: "view", Role.QUANTIZE: "quantizer", Role.STATIC: "constant"}
_GUESSES = ("epilogue", "spare", "unlisted")  # how a rule says that it placed a node for want of better
# The words that stand for a primitive which has none of its own.
_WORDS = {"bias": ("add",), "affine": ("mul", "add"), "hardsigmoid": ("mul", "add", "clip", "clip")}


class Checker:
    def __init__(self, state: State) -> None:
        self.state = state
        a, b = self.a, self.b = state.sides
        self.kernels = [j for j in b.flow.order if b.flow.is_kernel(j) and b.flow.role[j] <= Role.QUANTIZE]
        self.spelt = {
            j for j in self.kernels if b.flow.nodes[j].hints.invented_tensors and b.flow.nodes[j].does
        }
        self.named = {j for (_, j), made in state.links.items() if made.evidence in NAMED}
        self.closest = {
            j: max((closeness(state.links[i, j]) for i in self._working(j)), default=0.0)
            for j in self.kernels
        }
        self.spare = {j: self._spare_words(j) for j in self.kernels}
        self.unspelt = {j: self._unspelt_nodes(j) for j in self.kernels}
        self.sourceless = {j for j in self.kernels if not b.partners[j] and b.flow.role[j] is not Role.VIEW}
        self.lost = sum(a.flow.heavy[i] and not a.partners[i] for i in range(a.flow.count))
        self.twins: set[int] = set()  # kernels that list the same as another one of their stretch
        self.of_stretch: dict[int, Checks] = {}
        for named, stretch in groupby(self.kernels, self.named.__contains__):
            if not named:
                self._check_stretch(list(stretch))
        self.place = {j: n for n, j in enumerate(self.kernels)}
        self.of_engine = self._check_engine()

    def _check_engine(self) -> Checks:
        """How well the target is explained as a whole."""
        count = len(self.spelt) + 4  # so that one kernel of a few is no verdict on the others
        return {
            "kernels without a source": min(5 * len(self.sourceless) / (len(self.kernels) + 4), 1.0),
            "kernels with words to spare": min(2 * sum(map(bool, self.spare.values())) / count, 1.0),
            "kernels with unspelt nodes": min(2 * sum(map(bool, self.unspelt.values())) / count, 1.0),
            "products without a kernel": min(5 * self.lost / (sum(self.a.flow.heavy) + 4), 1.0),
        }

    def of_kernel(self, j: int) -> Checks:
        """How well a kernel's name and sizes agree with all its sources, and how well those around it do."""
        flow, n = self.b.flow, self.place.get(j)
        if n is None:
            return self.of_engine
        beside = self.kernels[max(n - 1, 0) : n] + self.kernels[n + 1 : n + 2]
        words, spare = flow.steps[j].computes, self.spare[j]
        return {
            **self.of_engine,
            **self.of_stretch.get(j, {}),
            "generated kernel": j in self.spelt,
            "kernel that only moves data": j in self.spelt and flow.role[j] is not Role.COMPUTE,
            "name cut short": UNLISTED in words,
            "unknown word": j in self.spelt and flow.steps[j].has_unknown,
            "words to spare": min(spare, 1),
            "share of words to spare": min(spare / (len(words) or 1), 1.0),
            "unspelt nodes": min(self.unspelt[j] / 2, 1.0),
            "close call in this kernel": self.closest[j],
            "a kernel nearby lists the same": j in self.twins,
            "sizes differ": self._sizes_differ(j),
            "in pieces": self._is_in_pieces(j),
            "beside words to spare": any(self.spare[k] for k in beside),
            "beside unspelt nodes": any(self.unspelt[k] for k in beside),
            "beside a kernel without a source": not self.sourceless.isdisjoint(beside),
        }

    def of_link(self, i: int, j: int, made: Made) -> Checks:
        a, b = self.a, self.b
        flow, rank = a.flow, b.flow.rank
        role = "product" if flow.heavy[i] else _ROLES.get(flow.role[i], "light node")
        checks: Checks = {name: 1.0 for name in _GUESSES if made.features.get(name)}
        if not self._lists(j, i):
            where = "product" if b.flow.heavy[j] else "generated kernel" if j in self.spelt else "layer"
            checks[f"{role} that a {where} does not list"] = 1.0
        if close := closeness(made):
            checks["close call"] = close
            checks["tie"] = made.features["margin"] < _TIE
        if flow.heavy[i] and j not in self.named:
            checks["product that no name places"] = 1.0
        before = [k for p, _ in flow.feeds[i][:_FEW] if p < flow.count for k in a.partners[p][:1]]
        after = [k for c in flow.consumers[i][:_FEW] if c < flow.count for k in a.partners[c][-1:]]
        if any(rank[k] > rank[j] for k in before) or any(rank[k] < rank[j] for k in after):
            checks["out of order"] = 1.0
        if others := [k for k in (*before, *after) if k != j and k in self.place]:
            checks["neighbour's kernel has words to spare"] = any(self.spare[k] for k in others)
            checks["neighbour's kernel is cut short"] = any(
                UNLISTED in b.flow.steps[k].computes for k in others
            )
            checks["neighbour's kernel is a close call"] = max(self.closest[k] for k in others)
        if j not in before and j not in after and len(b.partners[j]) > 1 and role != "constant":
            checks["no neighbour in this kernel"] = 1.0
        if len(a.partners[i]) > 1:
            checks[f"{role} in several kernels"] = 1.0
        return checks

    def _working(self, j: int) -> list[int]:
        """The kernel's sources that compute, or all of them if none does."""
        sources = self.b.partners[j]
        return [i for i in sources if self.a.flow.role[i] is Role.COMPUTE] or sources

    def _lists(self, j: int, i: int) -> bool:
        theirs, steps = self.b.flow.steps[j].listed, self.a.flow.steps[i]
        return any(word in theirs for p in steps.computes or steps.listed for word in (p, *_WORDS.get(p, ())))

    def _spare_words(self, j: int) -> int:
        """How many of the computing words in a generated kernel's name no source accounts for."""
        if j not in self.spelt:
            return 0
        if self.b.flow.graph.is_schedule:  # the replay has counted
            left = [p for p in self.b.unclaimed[j] if p != UNLISTED]
        else:
            left = [p for p in self.b.flow.steps[j].computes if p != UNLISTED]
            for p in (p for i in self.b.partners[j] for p in self.a.flow.steps[i].computes):
                for word in (p,) if p in left else ("mul", "add") if p in ops.HEAVY else _WORDS.get(p, ()):
                    if word in left:
                        left.remove(word)
        pads = any(self.state.links[i, j].evidence == "padding" for i in self.b.partners[j])
        return len(left) - (pads and "concat" in left)

    def _unspelt_nodes(self, j: int) -> int:
        """How many computing sources a name leaves out that should list them all. A product's need not."""
        flow = self.a.flow
        if j not in self.spelt or self.b.flow.heavy[j] or UNLISTED in self.b.flow.steps[j].computes:
            return 0
        light = (i for i in self.b.partners[j] if flow.role[i] is Role.COMPUTE and not flow.heavy[i])
        return sum(not self._lists(j, i) and self.state.links[i, j].evidence != "padding" for i in light)

    def _sizes_differ(self, j: int) -> bool:
        """Whether the kernel's result has as many elements as none of its sources' results."""
        if self.b.flow.shape[j] is None:
            return False
        return all(self.state.features.output_shapes(i, j) < 0 for i in self.b.partners[j])

    def _is_in_pieces(self, j: int) -> bool:
        """Whether a generated kernel's light sources end in several results, as unrelated work would."""
        flow, partners = self.a.flow, self.a.partners
        if j not in self.spelt or self.b.flow.heavy[j]:
            return False
        data = (i for i in self.b.partners[j] if flow.role[i] <= Role.QUANTIZE and not flow.heavy[i])
        ends = (i for i in data if "dequantize" not in flow.steps[i].after)
        return (
            sum(
                not any(j in partners[c] or flow.role[c] is Role.NOOP for c in flow.consumers[i][:_FEW])
                for i in ends
            )
            > 1
        )

    def _check_stretch(self, stretch: list[int]) -> None:
        """Between two named kernels nothing pins the links, so one slip can shift all that follows."""
        flow = self.b.flow
        alike = grouped((flow.steps[j].ordered[:_ALIKE], j) for j in stretch)
        self.twins.update(j for twins in alike.values() if len(twins) > 1 for j in twins)
        faults = sum(bool(self.spare[j] or self.unspelt[j] or j in self.sourceless) for j in stretch)
        length = min(sum(flow.heavy[j] for j in stretch) / _LONG, 1.0)
        checks = {
            "faults between the same names": min(faults / 2, 1.0),
            "faults among unnamed products": min(faults / 2, 1.0) * length,
            "a product is missing among unnamed ones": bool(self.lost) * length,
        }
        self.of_stretch.update(dict.fromkeys(stretch, checks))


def closeness(made: Made) -> float:
    """1 where a rival was as good, and 0 where none came near."""
    return (1 - min(max(made.features.get("margin", _CLEAR), 0.0) / _CLEAR, 1.0)) ** 2
