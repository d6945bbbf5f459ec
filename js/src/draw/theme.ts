import { cached } from "../model/collections";
import type { Tint } from "../model/palette";

const LIGHT = {
  page: "#ffffff",
  panel: "#f6f7f9",
  group: "#f6f7f9",
  inner: "#edf0f4",
  box: "#ffffff",
  line: "#e3e6eb",
  border: "#c3c9d3",
  wire: "#97a0ae",
  text: "#1c2330",
  muted: "#586273",
  accent: "#1f5fdf",
  soft: "#e7eefc",
  mark: "#fdf0bd",
  bad: "#b8430b",
};

export type Theme = typeof LIGHT;

const DARK: Theme = {
  page: "#14171c",
  panel: "#1c2027",
  group: "#1a1e25",
  inner: "#21262f",
  box: "#252a33",
  line: "#2d333d",
  border: "#474f5d",
  wire: "#6d7787",
  text: "#edf0f5",
  muted: "#aab3c1",
  accent: "#7aa9ff",
  soft: "#22314d",
  mark: "#55471a",
  bad: "#ff9d66",
};

export const isDark = (theme: Theme) => theme === DARK;

const fills = new Map<string, string>();

/** A box's fill: the tint's hue mixed into the theme's plain box. */
export function fillOf(tint: Tint | undefined, theme: Theme): string {
  if (!tint) return theme.box;
  // Light text needs a darker ground than dark text does.
  const part = Math.round(tint.strength * (isDark(theme) ? 0.82 : 1) * 50) / 50;
  return cached(fills, `${theme.box}${tint.hue}${part}`, () => {
    const channel = (hex: string, i: number) => Number.parseInt(hex.slice(i, i + 2), 16);
    const mixed = [1, 3, 5].map((i) =>
      Math.round(channel(theme.box, i) * (1 - part) + channel(tint.hue, i) * part),
    );
    return `rgb(${mixed.join()})`;
  });
}

/** For a mark too small to show a pale tint. */
export const stronger = ({ hue, strength }: Tint): Tint => ({
  hue,
  strength: Math.min(1, strength * 1.3 + 0.1),
});

const SYSTEM_DARK = "(prefers-color-scheme: dark)";

/** Jupyter's theme, else that of whatever lies behind the element, else the system's. */
export function themeAround(element: Element): Theme {
  const { jpThemeLight, vscodeThemeKind } = document.body.dataset;
  if (jpThemeLight) return jpThemeLight === "false" ? DARK : LIGHT;
  if (vscodeThemeKind) return vscodeThemeKind.includes("light") ? LIGHT : DARK;
  for (
    let at: Element | undefined = element;
    at;
    at = at.parentElement ?? (at.getRootNode() as ShadowRoot).host
  ) {
    const color = getComputedStyle(at).backgroundColor;
    const [red, green, blue, alpha = 1] = (color.match(/[\d.]+/g) ?? []).map(Number);
    if (color.startsWith("rgb") && alpha > 0.5) return red + green + blue < 384 ? DARK : LIGHT;
  }
  return matchMedia(SYSTEM_DARK).matches ? DARK : LIGHT;
}

/** Calls back whenever the theme may have changed. Returns the way to stop. */
export function watchTheme(changed: () => void): () => void {
  const observer = new MutationObserver(changed);
  for (const element of [document.documentElement, document.body])
    observer.observe(element, { attributes: true });
  const media = matchMedia(SYSTEM_DARK);
  media.addEventListener("change", changed);
  return () => {
    observer.disconnect();
    media.removeEventListener("change", changed);
  };
}
