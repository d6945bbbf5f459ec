/** The host in a notebook: the traits of stagemap/widget/widget.py. */
import type { Payload, ViewState } from "../payload";
import { Emitter } from "../state/emitter";
import type { Host, HostChange } from "./host";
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

export class WidgetHost extends Emitter<HostChange> implements Host {
  readonly kernel: Kernel;
  private readonly watched: [event: string, listener: (...values: never[]) => void][];
  private writing = false;
  /** Notes that were typed here. They stand in for the trait until it has caught up with them. */
  private draft: { text: string; saved: boolean } | undefined;

  constructor(private readonly model: WidgetModel) {
    super();
    this.kernel = new Kernel(model);
    this.watched = Object.entries(TRAITS).map(([trait, what]) => [
      `change:${trait}`,
      () => this.writing || this.emit(what),
    ]);
    this.watched.push(["msg:custom", this.kernel.receive], ["change:_notes", () => this.dropDraft()]);
    for (const [event, listener] of this.watched) model.on(event, listener);
  }

  dispose(): void {
    for (const [event, listener] of this.watched) this.model.off(event, listener);
    this.kernel.dispose();
  }

  get height(): number {
    return this.model.get("height");
  }

  set height(height: number) {
    this.write({ height });
    this.emit("other");
  }

  get notes(): string {
    return this.draft?.text ?? this.model.get("_notes");
  }

  /**
   * Notes go as requests, which keep their order. While a kernel is busy, Jupyter holds back all but the
   * first change of a trait, so a download or the next cell would overtake them.
   */
  set notes(text: string) {
    const draft = { text, saved: false };
    this.draft = draft;
    const confirm = () => {
      draft.saved = true;
      this.dropDraft();
    };
    const tell = () => this.emit("other");
    this.kernel.ask("set_notes", { text }).then(confirm).then(tell, tell);
    tell();
  }

  get notesPending(): boolean {
    return this.draft?.saved === false;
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

  page(state: ViewState): Promise<Blob> {
    return this.kernel.download("page", state);
  }

  private dropDraft(): void {
    if (this.draft?.saved && this.draft.text === this.model.get("_notes")) this.draft = undefined;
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
