/** The hues, and the class that each stands for. They are Okabe and Ito's, for colour-blind readers. */

/** A hue and how strongly, from 0 to 1, it tints a box. */
export interface Tint {
  hue: string;
  strength: number;
}

export interface Swatch extends Tint {
  name: string;
}

export const BLUE = "#0072b2";
const SKY = "#56b4e9";
const GREEN = "#009e73";
const YELLOW = "#f0e442";
const ORANGE = "#e69f00";
const RED = "#d55e00";
export const PINK = "#cc79a7";
export const GREY = "#8b93a1";
export const HEAT = "#f97b16";
export const HUES = [BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW];
/** Hues that are near each other differ in lightness too. */
export const STRENGTHS: Record<string, number> = {
  [BLUE]: 0.42,
  [SKY]: 0.22,
  [GREY]: 0.27,
  [RED]: 0.42,
  [YELLOW]: 0.36,
};

export const OPERATIONS: [name: string, hue: string, categories: string[]][] = [
  ["conv, matmul", BLUE, ["conv", "matmul"]],
  ["attention", PINK, ["attention"]],
  ["norm", GREEN, ["norm"]],
  ["pointwise", ORANGE, ["activation", "elementwise"]],
  ["pool, reduce", SKY, ["pool", "reduce", "resize"]],
  ["quantize, cast", YELLOW, ["quantize", "cast"]],
  ["reformat", RED, ["reformat"]],
  ["move", GREY, ["view", "index"]],
];
// In these two lists the most remarkable class comes first. A closed module takes the first that it holds.
export const DIFFERENCES: [string, string][] = [
  ["inserted", RED],
  ["unknown", PINK],
  ["split", GREEN],
  ["regrouped", SKY],
  ["fused", BLUE],
  ["changed", YELLOW],
  ["removed", GREY],
];
export const PRECISIONS: [string, string][] = [
  ["fp64", RED],
  ["fp32", ORANGE],
  ["tf32", YELLOW],
  ["fp16", BLUE],
  ["bf16", SKY],
  ["int8", GREEN],
  ["8-bit float, 4-bit", PINK],
  ["other", GREY],
];

export function kindHue(kind: string): string {
  return DIFFERENCES.find(([name]) => name === kind)?.[1] ?? GREY;
}

export const buildHue = (position: number) => HUES[position % HUES.length] ?? GREY;

export const FAMILIES = new Map(
  OPERATIONS.flatMap(([name, hue, all]) => all.map((category) => [category, { name, hue }])),
);

/** The kind of work, as the colouring by operation names it. */
export const familyOf = (category: string) => FAMILIES.get(category) ?? { name: "other", hue: GREY };

export const heat = (part: number, hue = HEAT): Tint => ({ hue, strength: 0.05 + 0.7 * part });
export const STEPS = [0, 0.25, 0.5, 0.75, 1];

/** For a part of the longest time. It is curved, or one very slow thing would leave all others blank. */
export const shadeOf = (part: number, power = 0.7) => heat(part ** power);
