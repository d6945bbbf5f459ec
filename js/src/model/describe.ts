/** Sentences about stages and links that more than one panel uses. */
import type { Latency, Verdict } from "../payload";
import { distinct, groupBy } from "./collections";
import { counted, formatTime, formatTotal } from "./format";
import type { Stage } from "./stage";

/** Python's time is no layer. */
export function describeSize(stage: Stage): string {
  return counted(stage.count - stage.python.size, stage.noun);
}

export function describeStage(stage: Stage): string {
  const time = formatTotal(stage.profile);
  return [describeSize(stage), time].filter(Boolean).join(" · ");
}

const CONFIDENCES = ["recorded", "matched", "inferred"];

/** "recorded (metadata), inferred (structure)" */
export function describeEvidence(verdicts: Verdict[]): string {
  const byConfidence = groupBy(verdicts, ([, , confidence]) => confidence);
  return CONFIDENCES.flatMap((confidence) => {
    const evidence = distinct(byConfidence.get(confidence)?.map(([, own]) => own) ?? []);
    return evidence.length ? `${confidence} (${evidence.join(", ")})` : [];
  }).join(", ");
}

/** Why a node has no counterpart in `other`. */
export function describeAbsence([kind, reason]: Verdict, other: Stage, otherIsLater: boolean): string {
  if (kind === "unknown") {
    const doubt = otherIsLater ? "it was removed" : "it was inserted";
    return `No counterpart was found in ${other.title}. That does not show that ${doubt}.`;
  }
  return otherIsLater
    ? `Removed before ${other.title}: ${reason}.`
    : `Inserted after ${other.title}: ${reason}.`;
}

/** "62%", rounded down, so that no doubtful link reads as 90%. */
export const formatProbability = (probability: number) => `${Math.floor(100 * probability + 1e-6)}%`;

export function describeLatency({ ms, spreadMs, profiled }: Latency): string {
  const spread = spreadMs === null ? "" : ` ± ${formatTime(spreadMs)}`;
  return `Latency ${formatTime(ms)}${spread}${profiled ? ", with the profiler on" : ""}`;
}

/** "probability 97%", or "probability 62% to 99%". Empty if no link has one. */
export function describeProbability(verdicts: Verdict[]): string {
  const known = verdicts.flatMap(([, , , , probability]) => probability ?? []).sort((a, b) => a - b);
  const ends = known.length ? distinct([known[0], known[known.length - 1]].map(formatProbability)) : [];
  return ends.length ? `probability ${ends.join(" to ")}` : "";
}
