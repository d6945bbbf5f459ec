import { append } from "./collections";
import { counted } from "./format";
import type { Model } from "./model";
import type { Stage } from "./stage";

export interface Hit {
  stage: Stage;
  nodes: number[];
  text: string;
  /** What was matched, or what the node does. */
  note: string;
}

const MAX_HITS = 50;

/** Lower is better; undefined is no match. */
function rankOf(text: string, query: string, words: string[], lowered: string): number | undefined {
  if (text === query) return 0;
  const lower = text.toLowerCase();
  if (!words.every((word) => lower.includes(word))) return undefined;
  return lower === lowered ? 1 : lower.endsWith(lowered) || lower.startsWith(lowered) ? 2 : 3;
}

const describe = (stage: Stage, node: number) =>
  [stage.titleOf(node), stage.moduleOf(node)].filter(Boolean).join(" in ");

/** Node names, modules, tensors, operators, source lines and tactics. Exact names come first. */
export function search(model: Model, typed: string): { hits: Hit[]; total: number } {
  const lowered = typed.trim().toLowerCase();
  if (!lowered) return { hits: [], total: 0 };
  const words = lowered.split(/\s+/);
  const rank = (text: string) => (text === typed ? 0 : rankOf(text, typed.trim(), words, lowered));
  const found = new Map<number, (() => Hit)[]>();
  const offer = (text: string, field: number, hit: () => Hit) => {
    const own = rank(text);
    if (own !== undefined) append(found, own * 10 + field, hit);
    return own !== undefined;
  };
  const where = (stage: Stage, test: (node: number) => boolean) =>
    stage.data.nodes.name.flatMap((_, node) => (test(node) ? node : []));

  const modules = new Set<string>();
  const lines = new Set<string>();
  for (const stage of model.lineage()) {
    const { nodes, tensors } = stage.data;
    const listed = new Set<number>();
    for (let node = 0; node < stage.count; node++) {
      const hit = () => ({ stage, nodes: [node], text: nodes.name[node], note: describe(stage, node) });
      const tactic = nodes.attributes[node]?.TacticName;
      if (offer(nodes.name[node], 0, hit) || offer(stage.titleOf(node), 3, hit)) listed.add(node);
      else if (!offer(stage.operationOf(node).op, 3, hit) && tactic) offer(tactic, 5, hit);

      for (
        let path = stage.moduleOf(node) ?? "";
        path && !modules.has(path);
        path = path.replace(/\.?[^.]*$/, "")
      ) {
        const text = path;
        modules.add(text);
        offer(text, 1, () => {
          const inside = stage.nodesIn(text);
          return { stage, nodes: inside, text, note: `module · ${counted(inside.length, stage.noun)}` };
        });
      }
      const stack = stage.stackOf(node);
      if (stack && !lines.has(stack[2])) {
        const [, best, location] = stack;
        lines.add(location);
        const text = `${location}  ${model.payload.frames[best][3]}`;
        offer(text, 4, () => {
          const inside = where(stage, (other) => stage.stackOf(other)?.[2] === location);
          return { stage, nodes: inside, text, note: `line · ${counted(inside.length, stage.noun)}` };
        });
      }
    }
    tensors.name.forEach((name, id) => {
      const users = stage.writers[id].length ? stage.writers[id] : stage.readers[id];
      if (!users.length || (listed.has(users[0]) && rank(name) !== 0) || name === nodes.name[users[0]])
        return;
      const hit = (text: string) => () => ({
        stage,
        nodes: users,
        text,
        note: tensors.role[id].replace("activation", "tensor"),
      });
      const label = tensors.label[id];
      if (!(label && offer(label, 2, hit(label)))) offer(name, 2, hit(name));
    });
  }
  const ranked = [...found].sort(([a], [b]) => a - b).flatMap(([, hits]) => hits);
  return { hits: ranked.slice(0, MAX_HITS).map((make) => make()), total: ranked.length };
}
