/** The state of one view: what is selected, open and shown. It knows neither the DOM nor its host. */
import { cached, groupBy, sum } from "./model/collections";
import { type Coloring, colorChoices, makeColoring } from "./model/colors";
import { Diagram } from "./model/diagram";
import type { Shown } from "./model/hiding";
import { enclosing } from "./model/labels";
import { Model, type NodeRef, refs } from "./model/model";
import { openingSet, READING_ZOOM } from "./model/opening";
import type { Stage } from "./model/stage";
import { ancestorsOf, type Group, isGroup } from "./model/tree";
import type { NodeName, Payload, ProfileData, ViewState } from "./payload";

export const MAX_PANES = 6;
/** A selection with more parts than this opens only the way to its first. */
const MAX_REVEALED = 150;
/** Jupyter's server drops the connection on a message of more than 10 MiB. */
const MAX_NAME_CHARS = 1 << 20;

/** Why the state changed, where that should move the panes. */
export type Change =
  { kind: "select"; from?: Stage } | { kind: "fold"; from?: Stage; group?: Group } | { kind: "other" };

export class Store {
  readonly model: Model;
  selection: NodeRef[] = [];
  /** The selection and its counterparts, per stage. */
  lit: Set<number>[];
  /** Set if the selection is exactly one module. */
  module: string | undefined;
  open: Set<string>;
  shown: Shown = { shapes: false, constants: false };
  hidden = new Set<string>();
  /** The build whose times are carried back to the stages without a profile. */
  timed: ProfileData | undefined;
  coloring!: Coloring;
  private order: string[] = [];
  private diagrams = new Map<Stage, Diagram>();
  private readonly listeners = new Set<(change: Change) => void>();

  /** `room` gives the width of a pane, which decides how much is open at first. */
  constructor(payload: Payload, state: ViewState, room: (panes: number) => number) {
    this.model = new Model(payload);
    this.lit = this.model.trace([]);
    // A view that opens on a layer of one build shows that build's times.
    this.takeOptions({ timed: state.selection?.[0]?.[0], ...state });
    this.open = state.open
      ? new Set(state.open)
      : openingSet(this.panes, room(this.panes.length) / READING_ZOOM);
    const selection = this.resolve(state.selection ?? []);
    this.takeSelection(selection, !state.open || state.open_for !== digest(selection));
  }

  subscribe(listener: (change: Change) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  /** In pane order, shown or not. */
  get stages(): Stage[] {
    return this.model.stages.toSorted((a, b) => this.order.indexOf(a.name) - this.order.indexOf(b.name));
  }

  get panes(): Diagram[] {
    const shown = this.stages.filter((stage) => !this.hidden.has(stage.name));
    return (shown.length ? shown : this.stages).slice(0, MAX_PANES).map((stage) => this.diagram(stage));
  }

  diagram(stage: Stage): Diagram {
    return cached(this.diagrams, stage, () => new Diagram(this.model, stage, this.shown));
  }

  get state(): Required<Omit<ViewState, "timed">> & ViewState {
    return {
      selection: named(this.selection),
      color_by: this.coloring.name,
      open: [...this.open],
      open_for: digest(this.selection),
      show_shapes: this.shown.shapes,
      show_constants: this.shown.constants,
      hidden: [...this.hidden],
      order: this.order,
      ...(this.timed && { timed: this.model.stages[this.timed.stage].name }),
    };
  }

  /** Takes over the given keys of a state, from a control, from Python or from another view. */
  update(given: ViewState): void {
    const changes = given.selection ? { ...given, selection: named(this.resolve(given.selection)) } : given;
    const before = this.state;
    const differs = (key: keyof ViewState) =>
      key in changes && JSON.stringify(changes[key]) !== JSON.stringify(before[key]);
    const changed = (Object.keys(changes) as (keyof ViewState)[]).filter(differs);
    if (!changed.length) return;
    this.takeOptions({ ...before, ...changes });
    if (changes.open) this.open = new Set(changes.open);
    const reselects = differs("selection");
    const redraws = changed.some((key) => key.startsWith("show_"));
    this.takeSelection(
      reselects ? this.resolve(changes.selection ?? []) : this.selection,
      reselects || redraws,
    );
    const folds = redraws || changed.includes("open");
    this.notify({ kind: reselects ? "select" : folds ? "fold" : "other" });
  }

  /** `from` is the pane that was clicked, which holds still. */
  select(selection: NodeRef[], from?: Stage): void {
    const once = new Map(selection.map((ref) => [`${ref.stage.index} ${ref.node}`, ref]));
    this.takeSelection([...once.values()], true);
    this.notify({ kind: "select", from });
  }

  /** Adds the nodes to the selection, or takes them out if all are in it. */
  toggleSelected(stage: Stage, nodes: number[]): void {
    const given = new Set(nodes);
    const rest = this.selection.filter((ref) => ref.stage !== stage || !given.has(ref.node));
    const allIn = this.selection.length - rest.length === given.size;
    this.select(allIn ? rest : [...rest, ...refs(stage, nodes)], stage);
  }

  toggleGroup(group: Group, from?: Stage): void {
    if (!this.open.delete(group.key)) this.open.add(group.key);
    this.notify({ kind: "fold", from, group });
  }

  private notify(change: Change): void {
    for (const listener of this.listeners) listener(change);
  }

  private resolve(names: NodeName[]): NodeRef[] {
    return names.flatMap(([stageName, nodeName]) => {
      const stage = this.model.stage(stageName);
      const node = typeof nodeName === "number" ? nodeName : stage?.find(nodeName);
      return stage && node !== undefined && node < stage.count ? { stage, node } : [];
    });
  }

  private takeOptions(state: ViewState): void {
    const { model } = this;
    const shown = { shapes: !!state.show_shapes, constants: !!state.show_constants };
    if (shown.shapes !== this.shown.shapes || shown.constants !== this.shown.constants) this.diagrams.clear();
    this.shown = shown;
    this.hidden = new Set(state.hidden);
    this.order = state.order ?? [];

    const { profiles } = model.payload;
    const timed = profiles.find(({ stage }) => model.stages[stage].name === state.timed) ?? profiles.at(-1);
    const name = colorChoices(model).find((own) => own === state.color_by) ?? (timed ? "time" : "operation");
    if (name !== this.coloring?.name || timed !== this.timed)
      this.coloring = makeColoring(model, name, timed);
    this.timed = timed;
  }

  private takeSelection(selection: NodeRef[], reveal: boolean): void {
    this.selection = selection;
    this.lit = this.model.trace(selection);
    const covers = [...groupBy(selection, (ref) => ref.stage)].map(([stage, own]) => {
      const diagram = this.diagram(stage);
      return { diagram, parts: diagram.cover(diagram.drawn(own.map((ref) => ref.node))) };
    });
    const parts = covers.flatMap((cover) => cover.parts);
    const [first] = parts;
    const oneGroup =
      parts.length > 0 && parts.every((part) => isGroup(part) && part.key === (first as Group).key);
    this.module = oneGroup ? (first as Group).key : parts.some(isGroup) ? wholeModule(selection) : undefined;
    if (!reveal) return;

    // Whole modules stay as they are. Single nodes open the way to themselves in every pane.
    const whole = this.module !== undefined || parts.every(isGroup);
    const targets = this.panes.map((diagram) => {
      const lit = diagram.drawn(this.lit[diagram.stage.index]);
      if (!whole) return { diagram, parts: lit };
      const own = covers.find((cover) => cover.diagram === diagram);
      return own ?? { diagram, parts: diagram.groupsOf(this.module) };
    });
    const many = sum(targets, (target) => target.parts.length) > MAX_REVEALED * targets.length;
    for (const { diagram, parts } of targets) {
      for (const part of many ? parts.slice(0, 1) : parts) {
        const around = ancestorsOf(isGroup(part) ? part.parent : diagram.tree.parentOf[part]);
        for (const group of around) this.open.add(group.key);
      }
    }
  }
}

function named(selection: NodeRef[]): NodeName[] {
  const huge = sum(selection, ({ stage, node }) => stage.nameOf(node).length) > MAX_NAME_CHARS;
  return selection.map(({ stage, node }) => [stage.name, huge ? node : stage.nameOf(node)]);
}

const digest = (selection: NodeRef[]) => `${selection.length} ${sum(selection, (ref) => ref.node)}`;

/** The module whose nodes these are, all of them. It may be drawn in several places. */
function wholeModule(selection: NodeRef[]): string | undefined {
  const [{ stage, node }] = selection;
  if (selection.some((ref) => ref.stage !== stage)) return undefined;
  const module = selection.reduce(
    (outer, ref) => enclosing(outer, stage.moduleOf(ref.node) ?? ""),
    stage.moduleOf(node) ?? "",
  );
  return module && stage.nodesIn(module).length === selection.length ? module : undefined;
}
