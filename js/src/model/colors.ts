/** The colourings: how a box is painted by operation, difference, precision, time or annotation. */
import type { Annotation, ProfileData } from "../payload";
import { clamp, distinct, groupBy, least, sum } from "./collections";
import type { Diagram } from "./diagram";
import { formatCost, formatCount, formatNumber, shortType } from "./format";
import type { Model } from "./model";
import {
  BLUE,
  DIFFERENCES,
  FAMILIES,
  GREY,
  HEAT,
  HUES,
  heat,
  OPERATIONS,
  PINK,
  PRECISIONS,
  STEPS,
  STRENGTHS,
  type Swatch,
  shadeOf,
  type Tint,
} from "./palette";
import { isOpen, type Scene } from "./scene";
import type { Stage } from "./stage";

/** How a box that stands for some nodes is coloured. */
export interface Paint {
  tint: Tint | undefined;
  /** Where many boxes share a pixel, the one with the highest rank is shown. */
  rank: number;
  /** The value in words, so that no meaning rests on colour alone. */
  text?: string;
  /** Where the nodes are of several classes: each one's part. */
  mix?: [hue: string, part: number][];
}

export interface Coloring {
  name: string;
  /** Whether `text` is a number, which then takes the place of the time on a box. */
  numeric?: boolean;
  paint(stage: Stage, nodes: number[]): Paint;
  legend: ({ swatches: Swatch[] } | { low: string; high: string; ramp: Tint[] }) & { note: string };
}

const USUAL_HEAT = 0.3;

export const BUILT_IN = ["operation", "differences", "time", "precision"];

export function colorChoices(model: Model): string[] {
  return distinct([...BUILT_IN, ...model.payload.annotations.map(({ name }) => name)]);
}

/** How times become colours: `slowest` gets the strongest, and the `power` bends the ramp below it. */
export interface TimeScale {
  slowest: number;
  power: number;
}

/** The scale for the boxes of all panes, in view or not. */
export function timeScale(diagrams: Diagram[], scenes: Scene[], timed: ProfileData | undefined): TimeScale {
  let slowest = 0;
  const measured: number[] = [];
  diagrams.forEach(({ stage }, i) => {
    const times = stage.shownTimes(timed);
    for (const item of times ? scenes[i].items : []) {
      if (isOpen(item) || (item.kind !== "group" && item.kind !== "node")) continue;
      const ms = sum(
        item.kind === "group" ? item.group.members : [item.vertex],
        (node) => times?.[node] ?? 0,
      );
      slowest = Math.max(slowest, ms);
      if (ms && stage.profile) measured.push(ms);
    }
  });
  // The usual box should be lightly tinted, however much slower the slowest is.
  const usual = Float64Array.from(measured).sort()[measured.length >> 1] / slowest;
  return { slowest, power: usual < 1 ? clamp(Math.log(USUAL_HEAT) / Math.log(usual), 0.4, 1) : 1 };
}

export function makeColoring(
  model: Model,
  name: string,
  timed: ProfileData | undefined,
  scale: TimeScale,
): Coloring {
  const annotation = model.payload.annotations.find((own) => own.name === name);
  if (annotation) return byAnnotation(model, annotation);
  if (name === "time") return timed ? byTime(timed, scale) : byClass(model, name, [], () => undefined);
  if (name === "differences") {
    const kinds = model.stages.map((stage) => model.kindsOf(stage));
    const note = "A closed module has the colour of its most remarkable change";
    return byClass(model, name, DIFFERENCES, (stage, node) => kinds[stage.index](node), note);
  }
  if (name === "precision") {
    const note = "A closed module has the colour of its widest type";
    return byClass(
      model,
      name,
      PRECISIONS,
      (stage, node) => precisionClass(stage.data.nodes.precision[node]),
      note,
    );
  }
  const hues = OPERATIONS.map(([family, hue]): [string, string] => [family, hue]);
  return byClass(model, name, hues, (stage, node) => FAMILIES.get(stage.categoryOf(node))?.name);
}

function precisionClass(dtype: string | null): string | undefined {
  const short = shortType(dtype).replace("uint8", "int8");
  if (!short) return undefined;
  if (/^(fp8|fp4|u?int4)/.test(short)) return "8-bit float, 4-bit";
  return PRECISIONS.some(([name]) => name === short) ? short : "other";
}

/** With a `note`, the hues are in order of rank, and the note says so in the legend. */
function byClass(
  model: Model,
  name: string,
  hues: [string, string][],
  classOf: (stage: Stage, node: number) => string | undefined,
  note = "",
): Coloring {
  const swatches = new Map(
    hues.map(([own, hue]) => [own, { name: own, hue, strength: STRENGTHS[hue] ?? 0.3 }]),
  );
  const classes = model.stages.map((stage) => stage.data.nodes.name.map((_, node) => classOf(stage, node)));
  const used = new Set(classes.flat());
  const legend = [...swatches.values()].filter((swatch) => used.has(swatch.name));
  const rankOf = (swatch: Swatch | undefined) =>
    !swatch ? 0 : note ? legend.length - legend.indexOf(swatch) : 1;
  return {
    name,
    paint(stage, nodes) {
      const members = groupBy(nodes, (node) => classes[stage.index][node]);
      if (nodes.length === 1) {
        const [text] = members.keys();
        const tint = swatches.get(text ?? "");
        return { tint, rank: rankOf(tint), text };
      }
      const present = legend.filter((swatch) => members.has(swatch.name));
      const count = (swatch: Swatch) => members.get(swatch.name)?.length ?? 0;
      const tint = note ? present[0] : undefined;
      const mixed = members.size > 1;
      return {
        tint,
        rank: rankOf(tint),
        text: tint && `${mixed ? formatCount(count(tint)) : "all"} ${tint.name}`,
        mix: mixed || !tint ? present.map((swatch) => [swatch.hue, count(swatch) / nodes.length]) : undefined,
      };
    },
    legend: { swatches: legend, note },
  };
}

function byTime(timed: ProfileData, { slowest, power }: TimeScale): Coloring {
  return {
    name: "time",
    paint(stage, nodes) {
      const times = stage.shownTimes(timed);
      const ms = sum(nodes, (node) => times?.[node] ?? 0);
      return { tint: ms && slowest ? shadeOf(Math.min(1, ms / slowest), power) : undefined, rank: ms };
    },
    legend: {
      low: "0",
      high: formatCost(timed, slowest),
      ramp: STEPS.map((part) => shadeOf(part, power)),
      note: "Each box by the time that it shows",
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
  const smallest = finite.find((value) => value > 0) ?? 0;
  // Errors span many decades, and a signed column needs a hue for each sign.
  const logarithmic = low >= 0 && high > 1000 * smallest;
  const signed = low < 0 && high > 0;
  const reach = Math.max(-low, high);
  const tintOf = (value: number): Tint => {
    if (!Number.isFinite(value)) return { hue: PINK, strength: 0.9 };
    if (signed) return heat(Math.abs(value) / reach, value < 0 ? BLUE : HEAT);
    if (logarithmic) return heat(value > 0 ? Math.log(value / smallest) / Math.log(high / smallest) : 0);
    return heat(high > low ? (value - low) / (high - low) : 0.5);
  };
  const ramp = STEPS.map((part) => (signed ? tintOf(reach * (2 * part - 1)) : heat(part)));
  return {
    name,
    numeric: true,
    paint(stage, nodes) {
      const own = nodes.flatMap((node) => values[stage.index]?.[node] ?? []).map(Number);
      const extreme = least(own, (value) => -tintOf(value).strength);
      if (extreme === undefined) return { tint: undefined, rank: 0 };
      const tint = tintOf(extreme);
      return { tint, rank: tint.strength, text: formatNumber(extreme) };
    },
    legend: {
      low: formatNumber(signed ? -reach : logarithmic ? smallest : low),
      high: formatNumber(signed ? reach : high) + (logarithmic ? " (log)" : ""),
      ramp,
      note: "A closed module has the colour of its most extreme node",
    },
  };
}
