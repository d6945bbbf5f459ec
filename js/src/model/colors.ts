/** What colour means. The hues are Okabe and Ito's, which colour-blind readers can tell apart. */
import type { Annotation, ProfileData } from "../payload";
import { distinct } from "./collections";
import { formatNumber, formatTime, shortType } from "./format";
import type { Model } from "./model";
import type { Stage } from "./stage";

/** A hue and how strongly, from 0 to 1, it tints a box. */
export interface Tint {
  hue: string;
  strength: number;
}

export interface Swatch extends Tint {
  name: string;
}

export interface Coloring {
  name: string;
  tint(stage: Stage, node: number): Tint | undefined;
  /** The node's value in words, so that no meaning rests on colour alone. */
  text(stage: Stage, node: number): string | undefined;
  legend: { swatches: Swatch[] } | { low: string; high: string; ramp: Tint[]; note: string };
}

const BLUE = "#0072b2";
const SKY = "#56b4e9";
const GREEN = "#009e73";
const YELLOW = "#f0e442";
const ORANGE = "#e69f00";
const RED = "#d55e00";
const PINK = "#cc79a7";
const GREY = "#8b93a1";
const HEAT = "#f97b16";
const HUES = [BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW];
/** Hues that are near each other differ in lightness too. */
const STRENGTHS: Record<string, number> = {
  [BLUE]: 0.42,
  [SKY]: 0.22,
  [GREY]: 0.27,
  [RED]: 0.42,
  [YELLOW]: 0.36,
};

const OPERATIONS: [name: string, hue: string, categories: string[]][] = [
  ["conv, matmul", BLUE, ["conv", "matmul"]],
  ["attention", PINK, ["attention"]],
  ["norm", GREEN, ["norm"]],
  ["pointwise", ORANGE, ["activation", "elementwise"]],
  ["pool, reduce", SKY, ["pool", "reduce", "resize"]],
  ["quantize, cast", YELLOW, ["quantize", "cast"]],
  ["reformat", RED, ["reformat"]],
  ["move", GREY, ["view", "index"]],
];
const DIFFERENCES: [string, string][] = [
  ["fused", BLUE],
  ["split", GREEN],
  ["regrouped", SKY],
  ["changed", YELLOW],
  ["removed", GREY],
  ["inserted", RED],
  ["unknown", PINK],
];
const PRECISIONS: [string, string][] = [
  ["fp64", RED],
  ["fp32", ORANGE],
  ["tf32", YELLOW],
  ["fp16", BLUE],
  ["bf16", SKY],
  ["int8", GREEN],
  ["8-bit float, 4-bit", PINK],
  ["other", GREY],
];

export const BUILT_IN = ["operation", "differences", "time", "precision"];

export function kindHue(kind: string): string {
  return DIFFERENCES.find(([name]) => name === kind)?.[1] ?? GREY;
}

export function colorChoices(model: Model): string[] {
  return distinct([...BUILT_IN, ...model.payload.annotations.map(({ name }) => name)]);
}

/** The time that a box shows: a stage's own if it has a profile, else that of `timed`, carried back. */
export function timesOf(stage: Stage, timed: ProfileData | undefined) {
  return (stage.profile ?? timed)?.times[stage.index];
}

export function makeColoring(model: Model, name: string, timed: ProfileData | undefined): Coloring {
  const annotation = model.payload.annotations.find((own) => own.name === name);
  if (annotation) return byAnnotation(model, annotation);
  if (name === "time") return timed ? byTime(model, timed) : byClass(model, name, [], () => undefined);
  if (name === "differences") {
    const kinds = model.stages.map((stage) => model.kindsOf(stage));
    return byClass(model, name, DIFFERENCES, (stage, node) => kinds[stage.index](node));
  }
  if (name === "precision") {
    return byClass(model, name, PRECISIONS, (stage, node) =>
      precisionClass(stage.data.nodes.precision[node]),
    );
  }
  const families = new Map(
    OPERATIONS.flatMap(([family, , all]) => all.map((category) => [category, family])),
  );
  const hues = OPERATIONS.map(([family, hue]): [string, string] => [family, hue]);
  return byClass(model, name, hues, (stage, node) => families.get(stage.categoryOf(node)));
}

function precisionClass(dtype: string | null): string | undefined {
  const short = shortType(dtype).replace("uint8", "int8");
  if (!short) return undefined;
  if (/^(fp8|fp4|u?int4)/.test(short)) return "8-bit float, 4-bit";
  return PRECISIONS.some(([name]) => name === short) ? short : "other";
}

function byClass(
  model: Model,
  name: string,
  hues: [string, string][],
  classOf: (stage: Stage, node: number) => string | undefined,
): Coloring {
  const swatches = new Map(
    hues.map(([own, hue]) => [own, { name: own, hue, strength: STRENGTHS[hue] ?? 0.3 }]),
  );
  const classes = model.stages.map((stage) => stage.data.nodes.name.map((_, node) => classOf(stage, node)));
  const used = new Set(classes.flat());
  const text = (stage: Stage, node: number) => classes[stage.index][node];
  return {
    name,
    text,
    tint: (stage, node) => swatches.get(text(stage, node) ?? ""),
    legend: { swatches: [...swatches.values()].filter((swatch) => used.has(swatch.name)) },
  };
}

const heat = (part: number, hue = HEAT): Tint => ({ hue, strength: 0.05 + 0.7 * part });
const STEPS = [0, 0.25, 0.5, 0.75, 1];

function byTime(model: Model, timed: ProfileData | undefined): Coloring {
  const times = model.stages.map((stage) => timesOf(stage, timed));
  const measured = model.payload.profiles.flatMap(({ stage, times }) => Object.values(times[stage] ?? {}));
  const slowest = measured.reduce((most: number, ms) => Math.max(most, ms ?? 0), 0);
  // Curved, or one very slow layer would leave all others blank.
  const shade = (part: number) => heat(part ** 0.7);
  return {
    name: "time",
    text: () => undefined,
    tint(stage, node) {
      const ms = times[stage.index]?.[node];
      return ms && slowest ? shade(Math.min(1, ms / slowest)) : undefined;
    },
    legend: {
      low: "0",
      high: formatTime(slowest),
      ramp: STEPS.map(shade),
      note: "A closed module has the colour of its slowest node",
    },
  };
}

function byAnnotation(model: Model, { name, numeric, values }: Annotation): Coloring {
  const all = Object.values(values).flatMap((perNode) => Object.values(perNode ?? {}));
  if (!numeric) {
    const hues = distinct(all.map(String))
      .sort()
      .map((value, i): [string, string] => [value, HUES[i] ?? GREY]);
    return byClass(model, name, hues, (stage, node) => values[stage.index]?.[node]?.toString());
  }
  const finite = all
    .map(Number)
    .filter(Number.isFinite)
    .sort((a, b) => a - b);
  const [low, high] = [finite[0] ?? 0, finite.at(-1) ?? 0];
  const least = finite.find((value) => value > 0) ?? 0;
  // Errors span many decades, and a signed column needs a hue for each sign.
  const logarithmic = low >= 0 && high > 1000 * least;
  const signed = low < 0 && high > 0;
  const reach = Math.max(-low, high);
  const tintOf = (value: number): Tint => {
    if (!Number.isFinite(value)) return { hue: PINK, strength: 0.9 };
    if (signed) return heat(Math.abs(value) / reach, value < 0 ? BLUE : HEAT);
    if (logarithmic) return heat(value > 0 ? Math.log(value / least) / Math.log(high / least) : 0);
    return heat(high > low ? (value - low) / (high - low) : 0.5);
  };
  const ramp = STEPS.map((part) => (signed ? tintOf(reach * (2 * part - 1)) : heat(part)));
  const read =
    <T>(use: (value: number) => T) =>
    (stage: Stage, node: number) => {
      const value = values[stage.index]?.[node];
      return value === undefined ? undefined : use(Number(value));
    };
  return {
    name,
    text: read(formatNumber),
    tint: read(tintOf),
    legend: {
      low: formatNumber(signed ? -reach : logarithmic ? least : low),
      high: formatNumber(signed ? reach : high) + (logarithmic ? " (log)" : ""),
      ramp,
      note: "A closed module has the colour of its most extreme node",
    },
  };
}
