"""The tasks that the current step of a replay may perform. Keeping this small keeps the replay linear."""

from __future__ import annotations

from stagemap.mapping.schedule.tasks import INPUT, Task


class Window:
    """Each task inside has a bit, so a set of tasks is an integer. A task that leaves frees its bit."""

    def __init__(self, tasks: list[Task]) -> None:
        self.tasks = tasks
        self.bit: dict[int, int] = {}
        self.above: dict[int, int] = {}  # all its ancestors
        self.operands: dict[int, int] = {}  # its parents, and theirs too where a parent only moves data
        self.sooner: dict[int, int] = {}  # the computing tasks whose turn comes before its own
        self.by_primitive: dict[str, dict[int, None]] = {}
        self._used = 0
        self._entered = [False] * len(tasks)
        self._missing = [len(task.parents) for task in tasks]
        self._next = [t for t, task in enumerate(tasks) if not task.parents]

    def admit(self, step: int, depth: int) -> None:
        """Let in what may run at this step, as far as this many heavy nodes from the inputs."""
        later = []
        for t in self._next:  # `_enter` appends to it
            if not self._entered[t]:
                if self.tasks[t].earliest <= step and self.tasks[t].depth <= depth:
                    self._enter(t)
                else:
                    later.append(t)
        self._next = later
        sooner = 0
        for t in sorted(self.bit, key=lambda t: self.tasks[t].turn):
            self.sooner[t] = sooner
            if not (self.tasks[t].moves or self.tasks[t].optional or self.tasks[t].primitive == INPUT):
                sooner |= self.bit[t]

    def admit_with_ancestors(self, task: int) -> None:
        needed, pending = set(), [task]
        while pending:
            if not self._entered[t := pending.pop()] and t not in needed:
                needed.add(t)
                pending += self.tasks[t].parents
        for t in sorted(needed):
            self._enter(t)

    def remove(self, tasks: list[int]) -> int:
        """Returns the bits that are still in use."""
        for t in tasks:
            self._used &= ~self.bit.pop(t)
            del self.above[t], self.sooner[t], self.operands[t], self.by_primitive[self.tasks[t].primitive][t]
        for t in self.bit if tasks else ():
            self.above[t] &= self._used
            self.operands[t] &= self._used
        return self._used

    def _enter(self, t: int) -> None:
        task = self.tasks[t]
        self._entered[t] = True
        self.bit[t] = ~self._used & (self._used + 1)  # the lowest free one
        self._used |= self.bit[t]
        above = operands = 0
        for p in task.parents:
            if p in self.bit:
                above |= self.bit[p] | self.above[p]
                passes = self.tasks[p].moves or self.tasks[p].primitive == "bias"
                operands |= self.bit[p] | (self.operands[p] if passes else 0)
        self.above[t], self.operands[t] = above, operands
        self.by_primitive.setdefault(task.primitive, {})[t] = None
        for child in task.children:
            self._missing[child] -= 1
            if not self._missing[child]:
                self._next.append(child)
