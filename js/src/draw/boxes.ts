/** Draws a scene's boxes, in the scene's coordinates. */
import { sum } from "../model/collections";
import { BOLD, PLAIN, SMALL, textWidth } from "../model/fonts";
import { HEADER } from "../model/level";
import { boundsOf, fitted, type Item, isOpen, type Rect } from "../model/scene";
import { ancestorsOf, type Group } from "../model/tree";
import type { Highlight } from "./highlight";
import type { Looks } from "./look";
import type { Pen } from "./text";
import { fillOf, stronger, type Theme } from "./theme";

export interface Brush {
  pen: Pen;
  theme: Theme;
  zoom: number;
  /** The part of the scene that is in view. */
  area: Rect;
  looks: Looks;
  highlight: Highlight;
  hovered: Item | undefined;
}

/** Below this zoom, a box's text cannot be read and is left out. */
export const TEXT_ZOOM = 0.34;
/** A click this near a group's left edge opens or closes it. */
export const CHEVRON_WIDTH = 24;
const INSET = 10;
const LINE = 13;
/** In pixels: however far out, a box is this wide, and a class in a closed module's bar this long. */
const LEAST_FAR_WIDTH = 16;
const LEAST_MIX_WIDTH = 8;

const groundOf = (group: Group, theme: Theme) => (ancestorsOf(group).length % 2 ? theme.group : theme.inner);

export function drawOpenGroup(item: Item & { kind: "group" }, brush: Brush): void {
  const { context } = brush.pen;
  context.beginPath();
  context.roundRect(item.x, item.y, item.width, item.height, 9);
  context.fillStyle = groundOf(item.group, brush.theme);
  context.fill();
  outline(item, brush, brush.theme.line, item.group.kind === "subgraph");
}

/** Drawn after the wires, some of which pass through it. It stays in view on a group wider than the pane. */
export function drawHeader(item: Item & { kind: "group" }, { pen, theme, zoom, looks, area }: Brush): void {
  const { context } = pen;
  if (zoom < TEXT_ZOOM || item.y + HEADER < area.y) return;
  const left = Math.max(item.x, area.x);
  const right = Math.min(item.x + item.width, area.x + area.width) - INSET;
  const used = pen.write(looks.of(item).figure, SMALL, theme.muted, right, item.y + 16, 70, 1);
  const room = right - left - used - CHEVRON_WIDTH - INSET;
  if (room < CHEVRON_WIDTH) return;
  const { part } = item.group;
  const title = part ? `${item.label.title}, part ${part.join(" of ")}` : item.label.title;
  const [, width] = pen.fit(title, BOLD, room);
  context.fillStyle = groundOf(item.group, theme);
  context.fillRect(left + 6, item.y + 5, width + CHEVRON_WIDTH - 5, 15);
  drawChevron(context, left + 13, item.y + 12, true, theme.muted);
  pen.write(title, BOLD, theme.text, left + CHEVRON_WIDTH - 2, item.y + 16, room);
}

/** When zoomed far out, modules are named in a column beside the graph, as many as can be read. */
export function drawFarTitles(items: Item[], { pen, theme, zoom }: Brush): void {
  const { context } = pen;
  const { x, width } = boundsOf(items);
  const groups = items.filter(
    (item) => item.kind === "group" && (!isOpen(item) || item.height * zoom > LINE),
  );
  context.scale(1 / zoom, 1 / zoom);
  let free = -Infinity;
  for (const { y, label } of groups.sort((a, b) => a.y - b.y)) {
    if (y * zoom < free) continue;
    pen.write(
      label.title,
      SMALL,
      theme.muted,
      (x + width) * zoom + 8 + LEAST_FAR_WIDTH / 2,
      y * zoom + 6,
      130,
    );
    free = y * zoom + LINE;
  }
}

export function drawBox(item: Item, brush: Brush): void {
  const { pen, theme, zoom, looks } = brush;
  const { context } = pen;
  const rect = fitted(item, brush.area);
  const { x, y, width, height } = rect;
  const { label } = item;
  const pill = item.kind !== "node" && item.kind !== "group";
  const look = pill ? undefined : looks.of(item);
  if (zoom < TEXT_ZOOM) {
    const fill = look?.tint ? fillOf(stronger(look.tint), theme) : theme.border;
    const wide = Math.max(width, LEAST_FAR_WIDTH / zoom);
    context.fillStyle = brush.highlight.lit.has(item) ? theme.accent : fill;
    context.fillRect(x + (width - wide) / 2, y, wide, Math.max(height, 1 / zoom));
    return;
  }

  if (item.kind === "group") {
    // A second sheet behind the box says that there is more inside.
    context.beginPath();
    context.roundRect(x + 4, y + 8, width - 8, height - 5, 6);
    context.fillStyle = theme.border;
    context.fill();
  }
  context.beginPath();
  context.roundRect(x, y, width, height, pill ? height / 2 : 6);
  context.fillStyle = pill ? theme.inner : fillOf(look?.tint, theme);
  context.fill();
  const { stage } = looks.diagram;
  const overhead = item.kind === "node" && stage.categoryOf(item.vertex) === "reformat";
  outline(item, brush, pill ? theme.line : overhead ? theme.wire : theme.border, overhead);

  if (item.kind === "stub")
    pen.write(label.title, SMALL, theme.muted, x + width / 2, y + 11.5, width - 4, 0.5);
  else if (pill) {
    const room = width - 22 - Math.min(width / 2, textWidth(label.title, PLAIN));
    const [, type] = pen.fit(label.subtitle, SMALL, room);
    const [, name] = pen.fit(label.title, PLAIN, width - type - 22);
    const start = x + (width - name - type - (type ? 6 : 0)) / 2;
    pen.write(label.title, PLAIN, theme.text, start, y + 15, width - type - 22);
    pen.write(label.subtitle, SMALL, theme.muted, start + name + 6, y + 15, room);
  } else drawWords(item, brush, rect);
  if (look?.doubtful) drawDoubt(x, y + 12, brush);
  if (label.tag) drawTag(label.tag, x + width - 5, y + height - 1, brush);
}

function drawTag(text: string, right: number, top: number, { pen, theme }: Brush): void {
  const [, width] = pen.fit(text, SMALL, 80);
  pen.context.beginPath();
  pen.context.roundRect(right - width - 10, top, width + 10, 14, 7);
  pen.context.fillStyle = theme.inner;
  pen.context.fill();
  pen.write(text, SMALL, theme.muted, right - 5, top + 10.5, 80, 1);
}

/** A question mark on the left edge, for a node whose link to its source is doubtful. */
function drawDoubt(x: number, y: number, { pen, theme }: Brush): void {
  const { context } = pen;
  context.beginPath();
  context.arc(x, y, 6.5, 0, 2 * Math.PI);
  context.fillStyle = theme.mark;
  context.fill();
  context.strokeStyle = theme.wire;
  context.lineWidth = 1;
  context.stroke();
  pen.write("?", SMALL, theme.text, x, y + 3.5, 12, 0.5);
}

function drawWords(item: Item, { pen, theme, looks }: Brush, { x, y, width, height }: Rect): void {
  const { context } = pen;
  const { label } = item;
  const { figure, remark, mix = [], tint } = looks.of(item);
  const { stage } = looks.diagram;
  const quiet = (tint?.strength ?? 0) > 0.4 ? theme.text : theme.muted;
  const right = x + width - INSET + 1;
  let left = x + INSET;
  if (item.kind === "group") {
    drawChevron(context, x + 13, y + 12, false, theme.text);
    left = x + CHEVRON_WIDTH - 2;
    const lengths = mix.map(([, part]) => Math.max(LEAST_MIX_WIDTH, part * width));
    const scale = (width - 12) / sum(lengths, (length) => length);
    let start = x + 6;
    mix.forEach(([hue], i) => {
      context.fillStyle = hue;
      context.fillRect(start, y + height - 3.5, lengths[i] * scale, 3);
      start += lengths[i] * scale;
    });
  }
  const nodes = item.kind === "group" ? item.group.vertices : [item.vertex];
  if (stage.fallback.size && nodes.some((node) => stage.fallback.has(node))) {
    left += pen.write("↩", BOLD, theme.bad, left, y + 16, 20) + 4;
  }
  const measured = !figure.startsWith("≈");
  const used = pen.write(
    figure,
    measured ? PLAIN : SMALL,
    measured ? theme.text : quiet,
    right,
    y + 16,
    70,
    1,
  );
  pen.write(label.title, BOLD, theme.text, left, y + 16, right - left - used - (used ? 5 : 0));
  const kept = Math.min(width / 2, textWidth(label.subtitle, SMALL));
  const badge = pen.write(remark, SMALL, quiet, right, y + 29.5, width - 2 * INSET - kept + 2, 1);
  pen.write(label.subtitle, SMALL, quiet, x + INSET, y + 29.5, width - 2 * INSET - badge + (badge ? -4 : 4));
}

/** Strokes the current path, heavier if the selection or the pointer is on the item. */
function outline(
  item: Item,
  { pen, theme, zoom, highlight, hovered }: Brush,
  color: string,
  dashed: boolean,
): void {
  const { context } = pen;
  const lit = highlight.lit.has(item);
  const thin = Math.max(1, 0.8 / zoom);
  if (highlight.selected.has(item)) {
    context.strokeStyle = `${theme.accent}44`;
    context.lineWidth = 7 * thin;
    context.stroke();
  }
  context.strokeStyle = lit || item === hovered ? theme.accent : color;
  context.lineWidth = lit ? 2 * thin : thin;
  const dash = highlight.doubtful.has(item) ? [2, 2.5] : dashed && [4, 3];
  if (dash) context.setLineDash(dash);
  context.stroke();
  if (dash) context.setLineDash([]);
}

function drawChevron(
  context: CanvasRenderingContext2D,
  x: number,
  y: number,
  open: boolean,
  color: string,
): void {
  context.beginPath();
  for (const [across, along] of [
    [-3.5, -2],
    [0, 2],
    [3.5, -2],
  ]) {
    context.lineTo(x + (open ? across : along), y + (open ? along : across));
  }
  context.strokeStyle = color;
  context.lineWidth = 1.5;
  context.stroke();
}
