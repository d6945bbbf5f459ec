/**
 * What Python sends (stagemap/view/payload.py). Stages, nodes, tensors, modules, frames and stacks go by
 * position. Every link and every time in the view comes from here.
 */

export type Kind = "same" | "changed" | "fused" | "split" | "regrouped" | "removed" | "inserted" | "unknown";
export type Dim = number | string | null;
export type Role = "input" | "output" | "weight" | "activation";
export type TensorType = [dtype: string | null, shape: Dim[] | null, layout: string | null];
export type Frame = [file: string, line: number, func: string, code: string];
/** Values for only some nodes or tensors. */
export type Sparse<T> = Record<number, T | undefined>;

export interface Payload {
  stages: StageData[];
  /** One for each pair of stages, with `source` the parent where one is the other's parent. */
  relations: Relation[];
  modules: [path: string, className: string | null][];
  frames: Frame[];
  /** Frames outermost first, the model's own among them, and its `file:line`. */
  stacks: [frames: number[], best: number, location: string][];
  profiles: ProfileData[];
  findings: Finding[];
  comparisons: Comparison[];
  annotations: Annotation[];
  warnings: string[];
}

export interface StageData {
  name: string;
  format: string;
  file: string;
  /** A compiler's output: its nodes are layers, listed in the order they run. */
  compiled: boolean;
  parent: number | null;
  facts: Record<string, string>;
  operations: [op: string, does: string[], category: string][];
  types: TensorType[];
  inputs: number[];
  outputs: number[];
  nodes: {
    name: string[];
    operation: number[];
    inputs: number[][];
    outputs: number[][];
    precision: (string | null)[];
    module: (number | null)[];
    stack: (number | null)[];
    attributes: Sparse<Record<string, string>>;
    owner: Sparse<number>;
    fallback: number[];
    /** The types of a node's inputs and outputs, where it sees them otherwise than `tensors.type`. */
    views: Sparse<[number[], number[]]>;
  };
  tensors: { name: string[]; role: Role[]; type: number[]; label: Sparse<string>; value: Sparse<string> };
}

export type Row = [source: number | null, target: number | null, verdict: number];
export type Verdict = [kind: Kind, evidence: string | null, confidence: string | null, changes: string[]];

export interface Relation {
  source: number;
  target: number;
  verdicts: Verdict[];
  rows: Row[];
}

export type Hotspot = [key: string, ms: number, overheadMs: number, layers: number[], sources: number[]];
export type Grouping = "module" | "layer" | "location" | "op";

export interface ProfileData {
  stage: number;
  /** The stage whose nodes a hotspot's `sources` are. */
  root: number;
  totalMs: number;
  runs: number | null;
  medians: Sparse<number | null>;
  /** Milliseconds per node of each stage: measured in `stage`, carried back as an estimate in others. */
  times: Sparse<Sparse<number>>;
  hotspots: Record<Grouping, Hotspot[]>;
}

export interface Finding {
  rule: string;
  title: string;
  stage: number;
  nodes: number[];
  ms: number | null;
  evidence: string;
  advice: string;
}

export interface Side {
  nodes: number[];
  precision: string | null;
  ms: number | null;
}

export interface Comparison {
  a: number;
  b: number;
  rows: { region: string; module: string | null; a: Side; b: Side; deltaMs: number | null }[];
}

export interface Annotation {
  name: string;
  numeric: boolean;
  /** Per stage and node. In a numeric column, "NaN" and "Infinity" stand for those numbers. */
  values: Sparse<Sparse<number | string>>;
}

/** A huge selection gives its nodes by position, to fit in one message to the kernel. */
export type NodeName = [stage: string, node: string | number];

/** What a saved page or bundle keeps of the view. */
export interface ViewState {
  selection?: NodeName[];
  color_by?: string | null;
  open?: string[];
  /** A digest of the selection that `open` was made for. Any other has yet to be revealed. */
  open_for?: string;
  show_shapes?: boolean;
  show_constants?: boolean;
  hidden?: string[];
  timed?: string;
  /** Pane order, on a page. In a notebook it is the workspace's own. */
  order?: string[];
}
