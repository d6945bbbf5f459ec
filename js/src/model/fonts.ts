/** The canvas's fonts, and how wide a text is in them. */
import { cached } from "./collections";

const FAMILY = 'Inter, system-ui, -apple-system, "Segoe UI", Roboto, sans-serif';
export const BOLD = `600 12px ${FAMILY}`;
export const PLAIN = `11px ${FAMILY}`;
export const SMALL = `10px ${FAMILY}`;

/** Where there is no canvas, as in the unit tests. */
const USUAL_CHAR = 6;
const ruler = globalThis.document?.createElement("canvas").getContext("2d");
const widths = new Map<string, number[]>();

/** Adds up the characters, each measured once: a large graph has too many labels to measure them whole. */
export function textWidth(text: string, font: string): number {
  const known = cached(widths, font, () => []);
  let width = 0;
  for (let i = 0; i < text.length; i++) {
    const code = text.charCodeAt(i);
    if (known[code] === undefined) {
      if (ruler) ruler.font = font;
      known[code] = ruler?.measureText(text[i]).width ?? USUAL_CHAR;
    }
    width += known[code];
  }
  return width;
}

/** As much of a name's end as fits. The end is the part that tells it from its neighbours. */
export function tail(text: string, font: string, room: number): string {
  if (textWidth(text, font) <= room) return text;
  let start = text.length;
  let width = textWidth("…", font);
  while (start > 0 && width + textWidth(text[start - 1], font) <= room)
    width += textWidth(text[--start], font);
  return `…${text.slice(start)}`;
}
