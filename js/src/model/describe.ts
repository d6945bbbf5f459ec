/** Sentences about stages and links that more than one panel uses. */
import type { Verdict } from "../payload";
import { distinct, groupBy } from "./collections";
import { counted, formatTime } from "./format";
import type { Stage } from "./stage";

export function describeStage(stage: Stage): string {
  const time = stage.profile && formatTime(stage.profile.totalMs);
  return [counted(stage.count, stage.noun), time].filter(Boolean).join(" · ");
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

export const isUnlinked = ([kind]: Verdict) =>
  kind === "removed" || kind === "inserted" || kind === "unknown";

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
