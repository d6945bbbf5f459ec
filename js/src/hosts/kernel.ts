/** Requests to the kernel. stagemap/widget/commands.py answers them. */
import { sum } from "../model/collections";
import type { ViewState } from "../payload";
import { Emitter } from "../state/emitter";
import type { WidgetModel } from "./widget";

/** Jupyter's server drops the connection on a message of more than 10 MiB. */
const CHUNK_BYTES = 2 << 20;
const PULSE_MS = 2000;
const GONE = "The kernel behind this view has stopped or restarted. Run the cell again.";

interface Reply {
  id: string;
  error: string | null;
  warnings: string[];
}

type Buffers = DataView<ArrayBuffer>[];

/** Every view of a widget hears every reply, so ids must differ between views too. */
const newId = () => `id${Math.random().toString(36).slice(2)}`;

/** Emits the warnings that come with the replies. */
export class Kernel extends Emitter<string> {
  private readonly waiting = new Map<string, (reply: Reply, buffers: Buffers) => void>();

  constructor(private readonly model: WidgetModel) {
    super();
  }

  /** No host tells a widget that its kernel has died, but Jupyter then refuses to send. */
  isGone(): boolean {
    return !this.send({});
  }

  readonly receive = (reply: Reply, buffers: Buffers): void => {
    this.waiting.get(reply.id)?.(reply, buffers);
    this.waiting.delete(reply.id);
  };

  /** Ends the requests that are under way, whose replies nobody will hear. */
  dispose(): void {
    for (const id of this.waiting.keys()) this.receive({ id, error: GONE, warnings: [] }, []);
  }

  ask(command: string, values: object, buffers?: ArrayBuffer[]): Promise<Buffers> {
    const id = newId();
    return new Promise((resolve, reject) => {
      const fail = () => this.receive({ id, error: GONE, warnings: [] }, []);
      const pulse = setInterval(() => this.isGone() && fail(), PULSE_MS);
      this.waiting.set(id, ({ error, warnings }, content) => {
        clearInterval(pulse);
        for (const text of warnings) this.emit(text);
        if (error) reject(new Error(error));
        else resolve(content);
      });
      if (!this.send({ id, command, arguments: values }, buffers)) fail();
    });
  }

  /** `progress` gets the part that has arrived, and then nothing while the kernel reads the files. */
  async upload(files: File[], stage: string | null, progress: (part?: number) => void): Promise<void> {
    const total = sum(files, (file) => file.size);
    const names: Record<string, string> = {};
    let sent = 0;
    for (const file of files) {
      const upload = newId();
      names[upload] = file.name;
      for (let start = 0; start < file.size; start += CHUNK_BYTES) {
        const chunk = await file.slice(start, start + CHUNK_BYTES).arrayBuffer();
        sent += chunk.byteLength;
        await this.ask("chunk", { upload }, [chunk]);
        progress(sent / total);
      }
    }
    progress();
    await this.ask("add_uploads", { names, stage });
  }

  async download(kind: "bundle" | "page", state: ViewState): Promise<Blob> {
    return new Blob(await this.ask("download", { kind, state }));
  }

  private send(message: object, buffers?: ArrayBuffer[]): boolean {
    try {
      this.model.send(message, undefined, buffers);
      return true;
    } catch {
      return false;
    }
  }
}
