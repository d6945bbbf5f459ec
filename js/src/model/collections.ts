export function append<K, V>(map: Map<K, V[]>, key: K, value: V): void {
  const list = map.get(key);
  if (list) list.push(value);
  else map.set(key, [value]);
}

export function groupBy<K, V>(values: Iterable<V>, keyOf: (value: V) => K): Map<K, V[]> {
  const groups = new Map<K, V[]>();
  for (const value of values) append(groups, keyOf(value), value);
  return groups;
}

export function cached<K, V>(map: Map<K, V>, key: K, make: () => V): V {
  let value = map.get(key);
  if (value === undefined) {
    value = make();
    map.set(key, value);
  }
  return value;
}

export function distinct<V>(values: Iterable<V>): V[] {
  return [...new Set(values)];
}

/** The value with the least cost; the first of them on a tie. */
export function least<V>(values: Iterable<V>, cost: (value: V) => number): V | undefined {
  let best: V | undefined;
  let lowest = Infinity;
  for (const value of values) {
    const own = cost(value);
    if (best === undefined || own < lowest) [best, lowest] = [value, own];
  }
  return best;
}

export function sum<V>(values: Iterable<V>, amount: (value: V) => number): number {
  let total = 0;
  for (const value of values) total += amount(value);
  return total;
}

export function clamp(value: number, low: number, high: number): number {
  return Math.max(low, Math.min(high, value));
}
