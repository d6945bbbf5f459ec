"""Seeded damage to a file: to its bytes, its lines, its numbers, or the structure of its JSON or protobuf."""

import json
import re

import onnx

_ODD_VALUES = [None, True, -1, 0, 2**70, 1e308, float("nan"), "", "x", "\ud800", [], [[]], [None], {}]
_ODD_NUMBERS = [b"-1", b"0", b"1", b"7", b"9" * 25, b"1e400", b"nan", b"", b"0.5"]


def mutated(content, random):
    """The content with one to three faults."""
    ways = [_cut, _byte, _lines, _number, _number, _word]
    if content.lstrip()[:2] in (b"[{", b'{"', b"[\n", b"{\n"):
        ways += [_json] * 6
    elif content.startswith(b"\x08"):
        ways = [_cut, _byte, *[_protobuf] * 6]
    way = random.choice(ways)
    for _ in range(random.choice([1, 1, 2, 3])):
        content = way(content, random) if content else content
    return content


def _cut(content, random):
    at = random.randrange(len(content))
    return content[:at] if random.random() < 0.7 else content[at:]


def _byte(content, random):
    at = random.randrange(len(content))
    return content[:at] + bytes([random.choice([random.randrange(256), content[at] ^ 1])]) + content[at + 1 :]


def _lines(content, random):
    lines = content.splitlines(keepends=True)
    at = random.randrange(len(lines))
    lines[at : at + 1] = random.choice([[], [lines[at]] * 2, [random.choice(lines)]])
    return b"".join(lines)


def _replace(content, random, pattern, choices):
    found = list(re.finditer(pattern, content))
    if not found:
        return content
    match = random.choice(found)
    return content[: match.start()] + random.choice(choices or [m[0] for m in found]) + content[match.end() :]


def _number(content, random):
    return _replace(content, random, rb"\d+(?:\.\d+)?", _ODD_NUMBERS)


def _word(content, random):
    return _replace(content, random, rb"[A-Za-z_][\w./]+", None)


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def _json(content, random):
    document = json.loads(content)
    if places := list(_places(document)):
        container, key = random.choice(places)
        alike = [other[name] for other, name in places if name == key]
        if random.random() < 0.25:
            del container[key]
        else:
            container[key] = json.loads(json.dumps(random.choice(random.choice([_ODD_VALUES, alike]))))
    return json.dumps(document).encode()


def _protobuf(content, random):
    """A node that is well formed but senseless, such as a Reshape without inputs."""
    model = onnx.ModelProto.FromString(content)
    graph = model.graph
    node, other = random.choice(graph.node), random.choice(graph.node)
    kind = random.randrange(7)
    if kind == 0:
        del node.input[random.randrange(len(node.input) + 1) :]
    elif kind == 1:
        del node.output[:]
    elif kind == 2:
        node.op_type = other.op_type
    elif kind == 3:
        random.choice([node.input, node.output]).insert(0, random.choice([*other.output, ""]))
    elif kind == 4 and node.attribute:
        name = random.choice(node.attribute).name
        del node.attribute[:]
        node.attribute.append(
            onnx.helper.make_attribute(name, random.choice([-9, 0, 0.5, "x", [0], [7] * 9]))
        )
    elif kind == 5 and graph.initializer:
        random.choice(graph.initializer).dims[:] = random.choice([[], [0], [-1], [2**40, 2**40], [1] * 9])
    else:
        del graph.value_info[:]
        node.name = other.name
    return model.SerializeToString()
