"""`stagemap selftest`: a line for each check, as it ends."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter

from stagemap._helpers.printing import printable
from stagemap.errors import StagemapError


def selftest(options: Namespace) -> int:
    from stagemap.measure.selftest import outcomes

    counts: Counter[str] = Counter()
    for check, device, verdict, detail in outcomes(options.only, options.device):
        counts[verdict] += 1
        print(f"{verdict:<8} {device:<7} {check:<14} {printable(' '.join(detail.split()))}", flush=True)
    if not (counts["ok"] or counts["FAILED"]):
        raise StagemapError(
            "Nothing was checked, for the reasons above. --device cpu checks the CPU's paths."
        )
    print(f"{counts['ok']} ok, {counts['FAILED']} failed, {counts['skipped']} skipped")
    if counts["FAILED"]:
        print("Times agree only on an idle device. If nothing else ran on it, this is a bug in stagemap.")
    return 1 if counts["FAILED"] else 0
