import type { Payload, ViewState } from "../payload";
import type { Emitter } from "../state/emitter";
import type { Kernel } from "./kernel";

export type HostChange = "payload" | "state" | "other";

/** What the app needs from the notebook or page around it. */
export interface Host extends Emitter<HostChange> {
  /** Only a notebook has one, so only there can the stages change. */
  readonly kernel?: Kernel;
  /** In pixels. A page has none: it fills the window. */
  height?: number;
  notes: string;
  /** Whether the notes on screen have yet to reach the kernel. */
  readonly notesPending?: boolean;
  readonly state: ViewState;
  payload(): Promise<Payload>;
  keep(state: ViewState): void;
  /** A page that opens on this state. */
  page(state: ViewState): Promise<Blob>;
  dispose(): void;
}
