/** The host in a notebook: the traits of stagemap/view/widget.py. */
import type { Payload, ViewState } from "../payload";
import type { Host } from "./host";
import { Kernel } from "./kernel";

/** The part of anywidget's model that is used. */
export interface WidgetModel {
  get<T>(name: string): T;
  set(name: string, value: unknown): void;
  save_changes(): void;
  on(event: string, listener: (...values: never[]) => void): void;
  off(event: string, listener: (...values: never[]) => void): void;
  send(content: unknown, callbacks?: undefined, buffers?: ArrayBuffer[]): void;
}

const TRAITS = {
  _payload: "payload",
  selection: "state",
  color_by: "state",
  _folding: "state",
  _notes: "other",
  height: "other",
} as const;

export class WidgetHost implements Host {
  readonly kernel: Kernel;
  private writing = false;

  constructor(private readonly model: WidgetModel) {
    this.kernel = new Kernel(model);
  }

  get height(): number {
    return this.model.get("height");
  }

  set height(height: number) {
    this.write({ height });
  }

  get notes(): string {
    return this.model.get("_notes");
  }

  set notes(_notes: string) {
    this.write({ _notes });
  }

  get state(): ViewState {
    const { model } = this;
    return {
      ...model.get<ViewState>("_folding"),
      selection: model.get("selection"),
      color_by: model.get("color_by"),
    };
  }

  payload(): Promise<Payload> {
    const packed = new Blob([this.model.get<DataView<ArrayBuffer>>("_payload")]);
    return new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).json();
  }

  keep({ selection, color_by, ..._folding }: ViewState): void {
    this.write({ _folding, selection, color_by });
  }

  page(state: ViewState, sourceLines: boolean): Promise<Blob> {
    return this.kernel.download("page", state, sourceLines);
  }

  watch(changed: Parameters<Host["watch"]>[0]): () => void {
    const listeners = Object.entries(TRAITS).map(([trait, what]): [string, (...values: never[]) => void] => [
      `change:${trait}`,
      () => this.writing || changed(what),
    ]);
    listeners.push(["msg:custom", this.kernel.receive]);
    for (const [event, listener] of listeners) this.model.on(event, listener);
    return () => {
      for (const [event, listener] of listeners) this.model.off(event, listener);
    };
  }

  private write(traits: Record<string, unknown>): void {
    const differs = ([name, value]: [string, unknown]) =>
      value !== undefined && JSON.stringify(value) !== JSON.stringify(this.model.get(name));
    const changes = Object.entries(traits).filter(differs);
    if (!changes.length) return;
    this.writing = true;
    try {
      for (const [name, value] of changes) this.model.set(name, value);
      this.model.save_changes();
    } finally {
      this.writing = false;
    }
  }
}
