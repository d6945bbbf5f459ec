/** What a node does, in a few words. */
import { groupBy } from "./collections";

/** The operator of a layer whose file gives nothing but its name. */
export const UNTYPED = "Layer";
const MAX_TITLE_PARTS = 3;
/** A kernel with many operators is titled by the ones that are likely to cost most. */
const HEAVY = /conv(?!ert)|gemm|matmul|^linear|^fc|attention|mha/i;
const COSTLY = /softmax|norm|pool|resize|mean|sum|gather|gelu/i;
const TRIVIAL = /^(cast|resh|move|slic|squeeze|unsqueeze|view|identity|repl|tran|conc)/i;

/** Kernel names clip their operators, and some dialects draw them out. */
const SPELLINGS = new Map([
  ["Resh", "Reshape"],
  ["Tran", "Transpose"],
  ["Slic", "Slice"],
  ["Conc", "Concat"],
  ["Gath", "Gather"],
  ["Repl", "Expand"],
  ["Maxr", "ReduceMax"],
  ["Fc", "MatMul"],
  ["_native_batch_norm_legit_no_training", "batch_norm"],
]);
/** Runs of primitives that everyone knows by another name. */
const IDIOMS: [RegExp, string][] = [
  [/\b(Reduce)?Mean Sub (Mul|Pow) (Reduce)?Mean Add Sqrt Div( Mul){0,2}( Add)?\b/g, "LayerNorm"],
  [/\b(Mul|Pow) (Reduce)?Mean Add Sqrt (Div|Reciprocal)( Mul){0,2}\b/g, "RMSNorm"],
  [/\bAdd Sqrt Div Mul( Mul){1,2} Add\b/g, "Normalize"], // after a kernel that took the statistics
  [/\bReduceMax Sub Exp (Reduce)?Sum Div( Mul)?\b/g, "Softmax"],
  [/\b(Div|Mul) Erf Add Mul Mul\b/g, "Gelu"],
];

/** "(Unnamed Layer* 108) [Shuffle]" is a Shuffle. */
export function titleFromName(name: string): string {
  return titleOf(name.match(/(?<=\[)[a-z]\w*(?=\])/gi) ?? [UNTYPED]);
}

function withIdioms(operators: string[]): string[] {
  if (operators.length < 5 || operators.some((name) => name.includes(" "))) return operators;
  const plain = operators.filter((name) => name !== "Cast").join(" ");
  const named = IDIOMS.reduce((text, [run, name]) => text.replace(run, name), plain);
  return named === plain ? operators : named.split(" ");
}

export function titleOf(listed: string[]): string {
  const operators = withIdioms(listed.map((name) => SPELLINGS.get(name) ?? name));
  const short = (name: string) => (operators.length > 1 ? name.replace("Normalization", "Norm") : name);
  const parts = [...groupBy(operators, short)].map(([name, all], position) => ({
    text: all.length > 1 ? `${all.length}×${name}` : name,
    weight: HEAVY.test(name) ? 3 : COSTLY.test(name) ? 2 : TRIVIAL.test(name) ? 0 : 1,
    count: all.length,
    position,
  }));
  const shown = parts
    .sort((a, b) => b.weight - a.weight)
    .slice(0, parts.length > MAX_TITLE_PARTS ? MAX_TITLE_PARTS - 1 : MAX_TITLE_PARTS)
    // In the order of the work, but a narrow box cuts a title's end, so the heavy part leads.
    .sort((a, b) => +(b.weight === 3) - +(a.weight === 3) || a.position - b.position);
  const rest = shown.reduce((left, part) => left - part.count, operators.length);
  return [...shown.map((part) => part.text), ...(rest ? [`${rest} more`] : [])].join(" + ");
}
