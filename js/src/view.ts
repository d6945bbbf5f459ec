/** Ties a store to its host, and keeps what is under way and what went wrong. */
import type { Host } from "./hosts/host";
import { sum } from "./model/collections";
import type { Stage } from "./model/stage";
import { Store } from "./store";

export interface Notice {
  kind: "error" | "warning";
  text: string;
}

export interface Task {
  label: string;
  /** From 0 to 1, where that is known. */
  part?: number;
}

const MANY_NODES = 20_000;
const PAINT_MS = 50;

export const cannotDraw = (error: unknown) =>
  `The view could not be drawn (${error}). The tables in Python do not depend on it.`;

export class View {
  store: Store | undefined;
  notices: Notice[] = [];
  readonly tasks = new Set<Task>();
  private readonly warned = new Set<string>();
  private loads = 0;
  private loading = true;
  private hearing = false;
  private readonly unwatch: () => void;

  constructor(
    readonly host: Host,
    private readonly room: (panes: number) => number,
    readonly changed: () => void,
  ) {
    if (host.kernel) host.kernel.warned = (text) => this.tell("warning", text);
    this.unwatch = host.watch((what) => {
      if (what === "payload") this.load();
      // Traits that changed together are taken together.
      else if (what === "state") queueMicrotask(() => this.hear());
      else changed();
    });
  }

  dispose(): void {
    this.loads++;
    this.unwatch();
    this.host.kernel?.dispose();
  }

  load(): void {
    const own = ++this.loads;
    this.loading = true;
    const draw = async () => {
      const payload = await this.host.payload();
      // The layout of a huge graph holds the thread, so the progress bar must be on screen before it.
      const nodes = sum(payload.stages, (stage) => stage.nodes.name.length);
      if (nodes > MANY_NODES) await new Promise((resume) => setTimeout(resume, PAINT_MS));
      if (own !== this.loads) return;
      const store = new Store(payload, this.host.state, this.room);
      store.subscribe(() => this.keep(store));
      [this.store, this.loading] = [store, false];
      for (const text of payload.warnings) if (!this.warned.has(text)) this.tell("warning", text);
    };
    this.run("Drawing", () => draw().catch((error) => Promise.reject(new Error(cannotDraw(error)))));
  }

  /** Shows a progress bar while the action runs, and its error if it fails. True if it did not. */
  async run(
    label: string,
    action: (progress: (part?: number) => void) => Promise<unknown>,
  ): Promise<boolean> {
    const task: Task = { label };
    this.tasks.add(task);
    this.changed();
    try {
      await action((part) => {
        task.part = part;
        this.changed();
      });
      return true;
    } catch (error) {
      this.tell("error", error instanceof Error ? error.message : String(error));
      return false;
    } finally {
      this.tasks.delete(task);
      this.changed();
    }
  }

  /** Has the kernel change the stages. */
  async ask(label: string, command: string, values: object): Promise<boolean> {
    const { kernel } = this.host;
    this.notices = [];
    return !!kernel && this.run(label, () => kernel.ask(command, values));
  }

  addFiles(files: File[]): void {
    const { kernel } = this.host;
    if (!kernel || !files.length) return;
    this.notices = [];
    this.run(`Adding ${files.map((file) => file.name).join(", ")}`, (progress) =>
      kernel.upload(files, progress),
    );
  }

  /** Puts a stage's pane where another's is. */
  move(stage: Stage, to: Stage): void {
    const stages = this.store?.stages ?? [];
    const others = stages.filter((other) => other !== stage);
    const names = others.toSpliced(stages.indexOf(to), 0, stage).map(({ name }) => name);
    if (this.host.kernel) this.ask("Reordering", "reorder", { names });
    else this.store?.update({ order: names });
  }

  tell(kind: Notice["kind"], text: string): void {
    this.warned.add(text);
    this.notices = [...this.notices.filter((notice) => notice.text !== text), { kind, text }];
    this.changed();
  }

  dismiss(notice: Notice): void {
    this.notices = this.notices.filter((other) => other !== notice);
    this.changed();
  }

  private hear(): void {
    if (this.loading) return; // the next store starts from the host's state
    this.hearing = true;
    try {
      this.store?.update(this.host.state);
    } finally {
      this.hearing = false;
    }
  }

  /** What came from the host is not sent back, where it could overwrite something newer. */
  private keep(store: Store): void {
    const { selection, color_by, ...folding } = store.state;
    this.host.keep(this.hearing ? folding : { ...folding, selection, color_by });
    this.changed();
  }
}
