"""Checks a JSON value against the types in js/src/payload.ts, reading as much TypeScript as those use."""

import re
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "js" / "src" / "payload.ts"
PRIMITIVES = {"number": (int, float), "string": (str,), "boolean": (bool,), "null": (type(None),)}


class Types:
    def __init__(self):
        self.text = re.sub(r"/\*.*?\*/", "", SOURCE.read_text(encoding="utf-8"), flags=re.DOTALL)
        self.known = {}

    def named(self, name):
        if name not in self.known:
            start = re.search(rf"export (?:interface {name} |type {name} =)", self.text).end()
            self.known[name] = read_type(re.findall(r'"[^"]*"|\w+|\[\]|\S', self.text[start:])[::-1])
        return self.known[name]

    def fault(self, value, wanted, path="payload"):
        """The first place where the value is not of the type, or None."""
        match wanted, value:
            case ("union", *options), _:
                faults = [self.fault(value, option, path) for option in options]
                return None if None in faults else max(faults, key=len)
            case ("array", item), list():
                parts = [(i, own, item) for i, own in enumerate(value)]
            case ("tuple", *items), list() if len(items) == len(value):
                parts = list(zip(range(len(items)), value, items, strict=True))
            case ("map", item), dict():
                parts = [(key, own, item) for key, own in value.items()]
            case ("object", fields), dict():
                required = {key for key, (optional, _) in fields.items() if not optional}
                if not required <= set(value) <= set(fields):
                    return f"{path} differs in {sorted((required - set(value)) | (set(value) - set(fields)))}"
                parts = [(key, own, fields[key][1]) for key, own in value.items()]
            case str(name), _ if name[0].isupper():
                return self.fault(value, self.named(name), path)
            case str(name), _ if type(value) in PRIMITIVES.get(name, ()) or name == f'"{value}"':
                return None
            case _:
                return f"{path} is {value!r:.60}"
        return next(filter(None, (self.fault(own, item, f"{path}.{key}") for key, own, item in parts)), None)


def take(tokens, token):
    return tokens[-1:] == [token] and tokens.pop()


def read_type(tokens):
    """`tokens` is a stack, with the next token on top."""
    take(tokens, "|")
    options = [read_term(tokens)]
    while take(tokens, "|"):
        options.append(read_term(tokens))
    return options[0] if len(options) == 1 else ("union", *options)


def read_term(tokens):
    found = tokens.pop()
    if found == "(":
        found = read_type(tokens)
        tokens.pop()
    elif found == "{":
        found = "object", dict(read_members(tokens, ";", "}"))
    elif found == "[":
        found = "tuple", *(item for _, (_, item) in read_members(tokens, ",", "]"))
    elif take(tokens, "<"):  # Sparse<T> or Record<K, T>
        found = "map", list(read_members(tokens, ",", ">"))[-1][1][1]
    while take(tokens, "[]"):
        found = "array", found
    return found


def read_members(tokens, separator, end):
    while not take(tokens, end):
        name, optional = None, False
        if tokens[-2] in (":", "?"):
            name, optional = tokens.pop(), bool(take(tokens, "?"))
            tokens.pop()
        yield name, (optional, read_type(tokens))
        take(tokens, separator)
