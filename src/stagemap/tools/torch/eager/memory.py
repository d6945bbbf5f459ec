"""Who holds how much memory at its peak, from a stream of allocations and frees."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

_SLIGHT = 0.01  # of the peak


class Allocation(NamedTuple):
    ts: float  # microseconds
    address: int | None  # None where the profiler does not tell, so that no free can be matched to it
    size: int  # negative for a free
    on_device: bool = False


class Ledger:
    """Of a program that allocates on an accelerator, only that memory counts."""

    def __init__(self) -> None:
        self._accounts = _Account(), _Account()

    def add(self, allocation: Allocation, owner: Hashable) -> None:
        self._accounts[allocation.on_device].add(allocation.address, allocation.size, owner)

    def of(self, owner: Hashable) -> tuple[int, int | None]:
        """The bytes that it allocated, and those that it held at the peak."""
        host, device = self._accounts
        account = device if device.allocated else host
        if owner not in account.allocated:
            return 0, 0
        at_peak = account.held.get(owner, 0) - account.since_peak.get(owner, 0)
        return account.allocated.get(owner, 0), at_peak if account.knows_peak else None


class _Account:
    def __init__(self) -> None:
        self.allocated: Counter[Hashable] = Counter()
        self.held: Counter[Hashable] = Counter()
        self.since_peak: dict[Hashable, int] = {}  # changes of `held`, so that no peak needs a copy of it
        self._live: dict[int, tuple[Hashable, int]] = {}
        self._total = self._peak = self._untracked = 0

    @property
    def knows_peak(self) -> bool:
        return self._untracked <= _SLIGHT * self._peak

    def add(self, address: int | None, size: int, owner: Hashable) -> None:
        if size > 0:
            self.allocated[owner] += size
        if address is None:
            self._untracked += max(size, 0)
            return
        # An address that is given out again was freed unseen, as by another thread.
        if (earlier := self._live.pop(address, None)) is not None:
            self._change(earlier[0], -earlier[1])
        if size > 0:
            self._live[address] = owner, size
            self._change(owner, size)

    def _change(self, owner: Hashable, size: int) -> None:
        self.held[owner] += size
        self._total += size
        if self._total > self._peak:
            self._peak = self._total
            self.since_peak.clear()
        else:
            self.since_peak[owner] = self.since_peak.get(owner, 0) + size
