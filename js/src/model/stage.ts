import type { Dim, Payload, ProfileData, Role, StageData } from "../payload";
import { titleFromName, titleOf, UNTYPED } from "./titles";

export interface Tensor {
  id: number;
  name: string;
  role: Role;
  dtype: string | null;
  shape: Dim[] | null;
  layout: string | null;
  value: string | undefined;
}

const TITLES = new Map([
  ["pytorch", "PyTorch"],
  ["onnx", "ONNX"],
  ["tensorrt", "TensorRT"],
  ["max", "MAX"],
]);
const HEAVY = ["conv", "matmul", "attention"];

/** One stage of the payload, read by node. */
export class Stage {
  readonly name: string;
  readonly title: string;
  readonly count: number;
  /** What its nodes are called. */
  readonly noun: string;
  readonly profile: ProfileData | undefined;
  readonly writers: number[][];
  readonly readers: number[][];
  readonly fallback: Set<number>;
  readonly titles: string[];
  private positions: Map<string, number> | undefined;

  constructor(
    readonly payload: Payload,
    readonly data: StageData,
    readonly index: number,
  ) {
    this.name = data.name;
    // Beside "onnx_2" or "int8", a title is the name that Python takes.
    this.title = (payload.stages.every(({ name }) => TITLES.has(name)) && TITLES.get(data.name)) || data.name;
    this.count = data.nodes.name.length;
    this.noun = data.compiled ? "layer" : "op";
    this.profile = payload.profiles.find((profile) => profile.stage === index);
    this.writers = this.byTensor(data.nodes.outputs);
    this.readers = this.byTensor(data.nodes.inputs);
    this.fallback = new Set(data.nodes.fallback);
    const titles = data.operations.map(([op, does]) => titleOf(does.length ? does : [op]));
    this.titles = data.nodes.operation.map((operation, node) =>
      titles[operation] === UNTYPED ? titleFromName(data.nodes.name[node]) : titles[operation],
    );
  }

  private byTensor(tensorsPerNode: number[][]): number[][] {
    const users: number[][] = this.data.tensors.name.map(() => []);
    tensorsPerNode.forEach((tensors, node) => {
      for (const tensor of tensors) if (users[tensor].at(-1) !== node) users[tensor].push(node);
    });
    return users;
  }

  find(name: string): number | undefined {
    this.positions ??= new Map(this.data.nodes.name.map((own, node) => [own, node]));
    return this.positions.get(name);
  }

  nameOf(node: number): string {
    return this.data.nodes.name[node];
  }

  /** What the node does: "Conv + Add + Relu". */
  titleOf(node: number): string {
    return this.titles[node];
  }

  operationOf(node: number): { op: string; does: string[]; category: string } {
    const [op, does, category] = this.data.operations[this.data.nodes.operation[node]];
    return { op, does, category };
  }

  categoryOf(node: number): string {
    return this.data.operations[this.data.nodes.operation[node]][2];
  }

  isHeavy(node: number): boolean {
    return HEAVY.includes(this.categoryOf(node));
  }

  /** The source module's path: "" for the root, null if unknown. */
  moduleOf(node: number): string | null {
    const module = this.data.nodes.module[node];
    return module === null ? null : this.payload.modules[module][0];
  }

  /** The nodes of a module and of all those inside it. */
  nodesIn(module: string): number[] {
    const inside = this.payload.modules.map(([path]) => path === module || path.startsWith(`${module}.`));
    return this.data.nodes.module.flatMap((own, node) => (own !== null && inside[own] ? node : []));
  }

  stackOf(node: number): Payload["stacks"][number] | undefined {
    const stack = this.data.nodes.stack[node];
    return stack === null ? undefined : this.payload.stacks[stack];
  }

  /** The node's own measured time. */
  timeOf(node: number): number | undefined {
    return this.profile?.times[this.index]?.[node];
  }

  tensor(id: number, type = this.data.tensors.type[id]): Tensor {
    const { name, role, label, value } = this.data.tensors;
    const [dtype, shape, layout] = this.data.types[type];
    return { id, name: label[id] ?? name[id], role: role[id], dtype, shape, layout, value: value[id] };
  }

  inputsOf(node: number): Tensor[] {
    const { inputs, views } = this.data.nodes;
    return inputs[node].map((id, i) => this.tensor(id, views[node]?.[0][i]));
  }

  outputsOf(node: number): Tensor[] {
    const { outputs, views } = this.data.nodes;
    return outputs[node].map((id, i) => this.tensor(id, views[node]?.[1][i]));
  }
}
