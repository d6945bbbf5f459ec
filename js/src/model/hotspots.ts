/** A profile's rows for the Hotspots table. By module they nest, and a parent's time is its children's sum. */
import type { Grouping, Hotspot, ProfileData } from "../payload";
import { differ, layersMs, withOverhead } from "./account";
import { cached, distinct, sum } from "./collections";
import { formatCost } from "./format";
import { type Model, type NodeRef, refs } from "./model";
import { prefixesOf, relativePath } from "./paths";

export interface Spot {
  key: string;
  title: string;
  note: string;
  depth: number;
  ms: number;
  overheadMs: number;
  noiseMs: number | null;
  uncertainMs: number;
  /** The timed layers that have a part in it. */
  layers: number[];
  children: Spot[];
  nodes(): NodeRef[];
}

/** What `timings` calls the time that belongs to no named module, line or operator. */
const NOT_TIMED = "(not timed)";
const NAMELESS = ["(root)", "(unattributed)", NOT_TIMED];
/** The share of the time that must be in named rows, for a tab to open on them. */
const TELLING = 0.25;
const OWN = "(own operations)";

export const GROUPINGS: Record<Grouping, string> = {
  module: "by module",
  outline: "by module",
  layer: "by layer",
  location: "by source line",
  role: "by role",
  class: "by class",
  op: "by operator",
  precision: "by precision",
};

/** All that is known of a row's time, for a tooltip. */
export function describeSpot(
  profile: ProfileData | undefined,
  { ms, noiseMs, overheadMs, uncertainMs }: Spot,
): string {
  return [
    formatCost(profile, ms) + (noiseMs === null ? "" : ` ± ${formatCost(profile, noiseMs)}`),
    overheadMs && `${formatCost(profile, overheadMs)} of it overhead`,
    uncertainMs && `${formatCost(profile, uncertainMs)} of it on doubtful links`,
  ]
    .filter(Boolean)
    .join(", ");
}

/** Of some groupings, those that tell more than one nameless row would. */
export function usefulGroupings(profiles: ProfileData[], among: Grouping[]): Grouping[] {
  const isNamed = ([key]: Hotspot) => !NAMELESS.includes(key);
  return among.filter((by) => by === "layer" || profiles.some(({ hotspots }) => hotspots[by].some(isNamed)));
}

/** The first grouping whose named rows hold most of the time. "(root) 99%" answers nothing. */
export function tellingGrouping(profiles: ProfileData[], among: Grouping[]): Grouping {
  const tells = (by: Grouping) => (profile: ProfileData) =>
    sum(profile.hotspots[by], ([key, ms]) => (NAMELESS.includes(key) ? 0 : ms)) >= TELLING * profile.totalMs;
  return among.find((by) => profiles.some(tells(by))) ?? among[0];
}

/** Whether a row holds only a share of some layer, which also does the work of other rows. */
export const isEstimate = (profile: ProfileData, { ms, layers }: Spot) => {
  const whole = layersMs(profile, distinct(layers));
  return ms < whole && differ(ms, whole);
};

export function spotOf(model: Model, profile: ProfileData, by: Grouping, row: Hotspot): Spot {
  const [key, ms, overheadMs, layers, sources, noiseMs, uncertainMs] = row;
  const stage = model.stages[profile.stage];
  const spot = {
    key,
    title: key,
    note: "",
    depth: 0,
    ms,
    overheadMs,
    noiseMs,
    uncertainMs,
    layers,
    children: [],
  };
  if (!sources.length) {
    const stray = ms - layersMs(profile, layers);
    const note =
      differ(ms, ms - stray) && key !== NOT_TIMED
        ? `${formatCost(profile, stray)} in rows of the profile that name no ${stage.noun}`
        : "";
    return { ...spot, note, nodes: () => refs(stage, layers) };
  }
  if (by === "layer") {
    const note = stage.moduleOf(layers[0]) || key;
    return { ...spot, title: stage.titleOf(layers[0]), note, nodes: () => refs(stage, layers) };
  }
  // By operator, overhead has rows of its own.
  if (by === "precision" || (by === "op" && !differ(ms, overheadMs)))
    return { ...spot, nodes: () => refs(stage, layers) };
  if (by === "op") return { ...spot, nodes: () => refs(model.root, sources) };
  const nodes = () => withOverhead(model, profile, sources);
  const stack = by === "location" ? model.stages[profile.root].stackOf(sources[0]) : undefined;
  if (stack)
    return { ...spot, title: key.replace(/.*\//, ""), note: model.payload.frames[stack[1]][3], nodes };
  return { ...spot, note: model.classOf(key) ?? "", nodes };
}

export function spotsOf(model: Model, profile: ProfileData, by: Grouping): Spot[] {
  const flat = (row: Hotspot) => spotOf(model, profile, by, row);
  if (by === "outline" || by === "role") {
    // Beside the rows of its children, a module's name alone would stand for their sum, as in Hotspots.
    const rows = model.payload.profiles.flatMap(({ hotspots }) => hotspots[by]);
    const parents = new Set(rows.flatMap(([key]) => prefixesOf(key).filter((own) => own !== key)));
    const named = (spot: Spot) => (parents.has(spot.key) ? { ...spot, title: `${spot.title} ${OWN}` } : spot);
    return profile.hotspots[by].map(flat).map(named);
  }
  if (by !== "module") return profile.hotspots[by].map(flat);

  const top: Spot[] = [];
  const modules = new Map<string, Spot>();
  const own = new Map<Spot, Spot>();
  for (const row of profile.hotspots.module) {
    const leaf = flat(row);
    let siblings = top;
    const keys = NAMELESS.includes(leaf.key) ? [] : prefixesOf(leaf.key);
    for (const key of keys) {
      const spot = cached(modules, key, () => {
        const nodes = () => withOverhead(model, profile, model.stages[profile.root].nodesIn(key));
        const empty = { ms: 0, overheadMs: 0, uncertainMs: 0, noiseMs: null, layers: [], children: [] };
        return siblings[siblings.push({ ...leaf, ...empty, key, note: model.classOf(key) ?? "", nodes }) - 1];
      });
      spot.ms += leaf.ms;
      spot.overheadMs += leaf.overheadMs;
      spot.uncertainMs += leaf.uncertainMs;
      for (const layer of leaf.layers) spot.layers.push(layer);
      siblings = spot.children;
      if (key === leaf.key) own.set(spot, { ...leaf, key: `${key} (own)`, title: OWN, note: "" });
    }
    if (!keys.length) top.push(leaf);
  }
  for (const [spot, leaf] of own) if (spot.children.length) spot.children.push(leaf);

  const arrange = (spots: Spot[], outer: string, depth: number): Spot[] =>
    spots
      .map((first) => {
        let spot = first;
        while (spot.children.length === 1) spot = spot.children[0];
        const title = modules.has(spot.key) ? relativePath(spot.key, outer) : spot.title;
        return { ...spot, title, depth, children: arrange(spot.children, spot.key, depth + 1) };
      })
      .sort((a, b) => b.ms - a.ms);
  return arrange(top, "", 0);
}
