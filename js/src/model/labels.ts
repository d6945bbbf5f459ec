/** The words on a box, and the size they need. */
import { least, sum } from "./collections";
import type { Flow } from "./flow";
import { counted, formatShape, shortType } from "./format";
import type { Model } from "./model";
import type { Group } from "./tree";

export interface Label {
  title: string;
  subtitle: string;
  /** Hangs from the lower edge: how many of its edges are left out. */
  tag?: string;
  width: number;
  height: number;
}

// Sizes come from character counts, so that a layout is the same in every font. Longer text is elided.
const TITLE_CHAR = 7;
const SMALL_CHAR = 5.5;
const TIME_WIDTH = 54;
const WIDTH_STEP = 16;
const MAX_WIDTH = 256;
const MAX_WIDENING = 48;
const ONE_LINE = 24;
const TWO_LINES = 37;

function sized(title: string, subtitle: string, least: number, extra: number): Label {
  const needed = Math.max(least, 20 + extra + title.length * TITLE_CHAR, 20 + subtitle.length * SMALL_CHAR);
  const width = Math.min(MAX_WIDTH, Math.ceil(needed / WIDTH_STEP) * WIDTH_STEP);
  return { title, subtitle, width, height: subtitle ? TWO_LINES : ONE_LINE };
}

/** A path as seen from inside `outer`. An index keeps the name before it: `layer1.0`, not `0`. */
export function relativePath(path: string, outer: string): string {
  if (!outer || !path.startsWith(`${outer}.`)) return path;
  const rest = path.slice(outer.length + 1);
  return /^\d/.test(rest) ? `${outer.match(/[^.]*(\.\d+)*$/)?.[0]}.${rest}` : rest;
}

/** The end of a long name, which is the part that tells it from its neighbours. */
export function tail(text: string, length: number): string {
  return text.length > length ? `…${text.slice(1 - length)}` : text;
}

/** The innermost module that holds both. */
export function enclosing(a: string, b: string): string {
  let outer = a;
  while (outer && !`${b}.`.startsWith(`${outer}.`))
    outer = outer.slice(0, Math.max(0, outer.lastIndexOf(".")));
  return outer;
}

/** A path as seen from inside a group, or else from inside whatever the two have in common. */
function pathFrom({ scope }: Group, path: string): string {
  const outer = enclosing(scope, path);
  return path === outer ? "" : relativePath(path, outer);
}

const letters = (text: string) => text.toLowerCase().replace(/[^a-z]/g, "");

export function nodeLabel(model: Model, flow: Flow, node: number, parent: Group): Label {
  const { stage } = flow;
  const title = stage.titleOf(node);
  const module = stage.moduleOf(node);
  // Without a module, the name is the only way to tell where in the model this is.
  const place = module === null ? stage.nameOf(node) : pathFrom(parent, module);
  const repeatsTitle = !/\d/.test(place) && letters(title).startsWith(letters(place));
  const weight = formatShape(flow.weightOf(node)?.shape ?? null);
  const precision = shortType(stage.data.nodes.precision[node]);
  const usual = precision === "fp32" || !/^(fp|bf|u?int[48])/.test(precision);
  const sources = stage.data.compiled && !weight ? model.sourcesOf(stage, node).length : 0;
  const facts = [
    stage.data.compiled || !usual ? precision : "",
    repeatsTitle ? "" : tail(place, weight || precision ? 22 : 32),
    weight,
    sources > 1 ? counted(sources, "source op") : "",
  ];
  const extra = (model.payload.profiles.length ? TIME_WIDTH : 0) + (stage.fallback.has(node) ? 14 : 0);
  return sized(title, facts.filter(Boolean).join(" · "), stage.data.compiled ? 160 : 112, extra);
}

/** Widens boxes a little, to match their siblings: a column of ragged boxes is hard to scan. */
export function evenWidths(labels: Label[]): void {
  let width = Infinity;
  for (const label of labels.toSorted((a, b) => b.width - a.width)) {
    if (label.width < width - MAX_WIDENING) width = label.width;
    label.width = width;
  }
}

export function terminalLabel(flow: Flow, vertex: number): Label {
  const { name, shape, dtype } = flow.stage.tensor(flow.tensorOf(vertex));
  const title = tail(name, 22);
  const subtitle = [formatShape(shape), shortType(dtype)].filter(Boolean).join(" ");
  const width = Math.min(MAX_WIDTH, 34 + title.length * 6.4 + subtitle.length * SMALL_CHAR);
  return { title, subtitle, width: 2 * Math.ceil(width / 2), height: 22 };
}

export function stubLabel(title: string): Label {
  return { title, subtitle: "", width: 2 * Math.ceil(8 + (title.length * SMALL_CHAR) / 2), height: 16 };
}

export function groupLabel(model: Model, flow: Flow, group: Group): Label {
  const { stage } = flow;
  const title = tail(
    pathFrom(group.parent as Group, group.kind === "own" ? group.key.replace(": ", ".") : group.key),
    26,
  );
  const size = counted(group.vertices.length, stage.noun);
  const kind = model.classOf(group.key) ?? mainWork(flow, group);
  const subtitle = [kind, size, group.part && `part ${group.part.join(" of ")}`].filter(Boolean).join(" · ");
  const label = sized(title, subtitle, 144, 14 + (model.payload.profiles.length ? TIME_WIDTH : 0));
  if (group.repeat)
    label.width = Math.max(label.width, sized("", `${subtitle}  ${repeatText(group)}`, 0, 0).width);
  return label;
}

export const repeatText = ({ repeat }: Group) => (repeat ? `${repeat.join(" of ")} alike` : "");

/** "4 conv", for a module whose class is unknown. */
function mainWork(flow: Flow, group: Group): string {
  const counts = ["conv", "matmul"].map((category) => ({
    category,
    count: sum(group.vertices, (node) => +(flow.stage.categoryOf(node) === category)),
  }));
  const most = least(counts, ({ count }) => -count);
  return most?.count ? `${most.count} ${most.category}` : "";
}
