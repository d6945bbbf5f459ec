import type { Payload, ViewState } from "../payload";
import type { Kernel } from "./kernel";

/** What the app needs from the notebook or page around it. */
export interface Host {
  /** Only a notebook has one, so only there can the stages change. */
  readonly kernel?: Kernel;
  /** In pixels. A page has none: it fills the window. */
  height?: number;
  notes: string;
  readonly state: ViewState;
  payload(): Promise<Payload>;
  keep(state: ViewState): void;
  /** A page that opens on this state. */
  page(state: ViewState, sourceLines: boolean): Promise<Blob>;
  /** Tells of changes from outside, until the returned function is called. */
  watch(changed: (what: "payload" | "state" | "other") => void): () => void;
}
