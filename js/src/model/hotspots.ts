/** A profile's rows for the Hotspots table. By module they nest, and a parent's time is its children's sum. */
import type { Grouping, Hotspot, ProfileData } from "../payload";
import { cached } from "./collections";
import { relativePath } from "./labels";
import { type Model, type NodeRef, refs } from "./model";

export interface Spot {
  key: string;
  title: string;
  note: string;
  depth: number;
  ms: number;
  overheadMs: number;
  children: Spot[];
  nodes(): NodeRef[];
}

/** What `timings` calls the time that belongs to no named module, line or operator. */
const NAMELESS = ["(root)", "(unattributed)"];

export function usefulGroupings({ hotspots }: ProfileData): Grouping[] {
  const all: Grouping[] = ["module", "layer", "location", "op"];
  return all.filter((by) => by === "layer" || hotspots[by].some(([key]) => !NAMELESS.includes(key)));
}

export function spotsOf(model: Model, profile: ProfileData, by: Grouping): Spot[] {
  const [stage, root] = [model.stages[profile.stage], model.stages[profile.root]];
  const flat = ([key, ms, overheadMs, layers, sources]: Hotspot): Spot => {
    const layer = by === "layer" && layers.length > 0;
    const stack = by === "location" && sources.length ? root.stackOf(sources[0]) : undefined;
    const code = stack && model.payload.frames[stack[1]][3];
    return {
      key,
      title: layer ? stage.titleOf(layers[0]) : stack ? key.replace(/.*\//, "") : key,
      note: layer ? stage.moduleOf(layers[0]) || key : (code ?? ""),
      depth: 0,
      ms,
      overheadMs,
      children: [],
      nodes: () => (by === "layer" || !sources.length ? refs(stage, layers) : refs(root, sources)),
    };
  };
  if (by !== "module") return profile.hotspots[by].map(flat);

  const top: Spot[] = [];
  const modules = new Map<string, Spot>();
  const own = new Map<Spot, Spot>();
  for (const row of profile.hotspots.module) {
    const leaf = flat(row);
    let siblings = top;
    const names = NAMELESS.includes(leaf.key) ? [] : leaf.key.split(".");
    names.forEach((_, i) => {
      const key = names.slice(0, i + 1).join(".");
      const spot = cached(modules, key, () => {
        const nodes = () => refs(root, root.nodesIn(key));
        const note = model.classOf(key) ?? "";
        return siblings[siblings.push({ ...leaf, key, note, ms: 0, overheadMs: 0, children: [], nodes }) - 1];
      });
      spot.ms += leaf.ms;
      spot.overheadMs += leaf.overheadMs;
      siblings = spot.children;
      if (key === leaf.key) own.set(spot, { ...leaf, key: `${key} (own)`, title: "(own operations)" });
    });
    if (!names.length) top.push(leaf);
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
