import { cached } from "../model/collections";

const MAX_REMEMBERED = 5000;

/** Canvas text that is measured once, and elided to fit. */
export class Pen {
  private readonly fitted = new Map<string, [text: string, width: number]>();
  private font = "";

  constructor(readonly context: CanvasRenderingContext2D) {}

  /** Setting a canvas font is slow, so the last one is remembered until the context is reset or restored. */
  forget(): void {
    this.font = "";
    if (this.fitted.size > MAX_REMEMBERED) this.fitted.clear();
  }

  fit(text: string, font: string, room: number): [text: string, width: number] {
    const { context } = this;
    if (font !== this.font) context.font = this.font = font;
    return cached(this.fitted, `${font} ${Math.round(room)} ${text}`, () => {
      let shown = text.slice(0, 200);
      let { width } = context.measureText(shown);
      for (let length = shown.length; width > room && length > 1; ) {
        length = Math.max(1, Math.min(length - 1, Math.floor((length * room) / width)));
        shown = `${text.slice(0, length)}…`;
        width = context.measureText(shown).width;
      }
      return [shown, width];
    });
  }

  /** `anchor` is 0 to start at x, 0.5 to centre on it, 1 to end at it. Returns the width used. */
  write(text: string, font: string, color: string, x: number, y: number, room: number, anchor = 0): number {
    if (!text || room < 6) return 0;
    const [shown, width] = this.fit(text, font, room);
    this.context.fillStyle = color;
    this.context.fillText(shown, x - anchor * width, y);
    return width;
  }
}
