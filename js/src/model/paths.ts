/** Dotted module paths, such as `layer1.0.conv1`. */

const MAX_DEPTH = 24;

/** The path itself and those of the modules around it, outermost first. */
export function prefixesOf(path: string): string[] {
  const names = path ? path.split(".", MAX_DEPTH) : [];
  return names.map((_, i) => names.slice(0, i + 1).join("."));
}

export const isWithin = (path: string, outer: string) => path === outer || path.startsWith(`${outer}.`);

/** A path as seen from inside `outer`. An index keeps the name before it: `layer1.0`, not `0`. */
export function relativePath(path: string, outer: string): string {
  if (!outer || !path.startsWith(`${outer}.`)) return path;
  const rest = path.slice(outer.length + 1);
  return /^\d/.test(rest) ? `${outer.match(/[^.]*(\.\d+)*$/)?.[0]}.${rest}` : rest;
}

/** The innermost module that holds both. */
export function enclosing(a: string, b: string): string {
  let outer = a;
  while (outer && !isWithin(b, outer)) outer = outer.slice(0, Math.max(0, outer.lastIndexOf(".")));
  return outer;
}
