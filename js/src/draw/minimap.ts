/** A strip beside each pane: the whole graph from top to bottom, with the part in view framed. */
import type { Pane } from "../board/pane";
import { groupBy, least } from "../model/collections";
import { isOpen, type Rect } from "../model/scene";
import { fillOf, stronger, type Theme } from "./theme";

const MINIMAP_WIDTH = 14;
const MARGIN = 4;
/** Each box is drawn down to the next, so that the strip is a band and not a ladder. */
const GAP = 18;

function minimapRect({ frame }: Pane): Rect {
  const width = MINIMAP_WIDTH - 2 * MARGIN;
  return { x: frame.x + frame.width + MARGIN, y: frame.y + MARGIN, width, height: frame.height - 2 * MARGIN };
}

export class Minimap {
  private readonly picture = document.createElement("canvas");
  private drawnFor: unknown[] = [];

  draw(context: CanvasRenderingContext2D, pane: Pane, theme: Theme): void {
    const { height } = pane.scene;
    const seen = pane.visibleArea();
    if (seen.y <= 0 && seen.y + seen.height >= height) return;
    const strip = minimapRect(pane);
    const inputs = [pane.scene, pane.looks, pane.highlight, theme, strip.height, devicePixelRatio];
    if (inputs.some((input, i) => input !== this.drawnFor[i])) this.render(pane, strip, theme);
    this.drawnFor = inputs;
    context.fillStyle = theme.panel;
    context.fillRect(strip.x, strip.y, strip.width, strip.height);
    context.drawImage(this.picture, strip.x, strip.y, strip.width, strip.height);

    const scale = strip.height / height;
    const top = Math.min(strip.height - 5, Math.max(0, seen.y * scale));
    const bottom = Math.max(top + 5, Math.min(strip.height, (seen.y + seen.height) * scale));
    context.beginPath();
    context.roundRect(strip.x - 2, strip.y + top - 1, strip.width + 4, bottom - top + 2, 3);
    context.strokeStyle = theme.wire;
    context.lineWidth = 1;
    context.stroke();
  }

  private render({ scene, looks, highlight }: Pane, strip: Rect, theme: Theme): void {
    const { picture } = this;
    picture.width = Math.ceil(strip.width * devicePixelRatio);
    picture.height = Math.max(1, Math.ceil(strip.height * devicePixelRatio));
    const context = picture.getContext("2d") as CanvasRenderingContext2D;
    const scale = picture.height / scene.height;
    // Many boxes may fall on one row of pixels. The most remarkable is drawn last, so that it is not lost.
    const solid = scene.items.filter(
      (item) => item.kind === "node" || (item.kind === "group" && !isOpen(item)),
    );
    const rows = groupBy(solid, (item) => Math.floor(item.y * scale));
    const winners = [...rows.values()].map((items) => least(items, (own) => -looks.of(own).rank) ?? items[0]);
    for (const item of winners.sort((a, b) => looks.of(a).rank - looks.of(b).rank)) {
      const { tint } = looks.of(item);
      context.fillStyle = tint ? fillOf(stronger(tint), theme) : theme.line;
      const height = Math.max(2 * devicePixelRatio, Math.ceil((item.height + GAP) * scale));
      context.fillRect(0, Math.floor(item.y * scale), picture.width, height);
    }
    context.fillStyle = theme.accent;
    for (const item of highlight.lit) {
      const height = Math.max(2 * devicePixelRatio, item.height * scale);
      context.fillRect(0, item.y * scale, isOpen(item) ? picture.width / 3 : picture.width, height);
    }
  }
}
