"""Evaluates formulas with Python's own parser and arithmetic, for metrics.rs to compare with.

Reads a JSON list of [dialect, text, {name: value}] and writes a list of values, with null for a division by zero.
"""

import json
import re
import sys

NAMES = {
    "Intel": r"(?<![\w.])[A-Za-z_][\w.\[\]]*(?:\(%\))?",
    "Likwid": r"(?<![\w.])[A-Za-z_][\w:=]*",
    "Linux": r"strcmp_cpuid_str\(\w+\)|(?<![\w.])[A-Za-z_#](?:\\.|[\w.@:?])*",
}
FUNCTIONS = {"min": min, "max": max, "d_ratio": lambda a, b: a / b}


def from_postfix(text, values):
    stack = []
    for word in filter(None, map(str.strip, text.split("|"))):
        if word in "+-*/":
            right, left = stack.pop(), stack.pop()
            stack.append(f"({left} {word} {right})")
        else:
            stack.append(repr(values[word] if word in values else float(word)))
    return stack.pop()


def from_infix(dialect, text, values):
    def literal(match):
        name = match.group().replace("\\", "").replace("@", "/")
        if name in FUNCTIONS or name in ("if", "else"):
            return name
        return repr(int(values[name]) if name.startswith("strcmp") else values[name])

    text = re.sub(NAMES[dialect], literal, text).replace("> =", ">=")
    if dialect == "Intel":
        text = re.sub(r"\|+", " or ", re.sub(r"&+", " and ", text))
    return text


def evaluate(dialect, text, values):
    source = from_postfix(text, values) if dialect == "PapiPostfix" else from_infix(dialect, text, values)
    try:
        return float(eval(source.strip(), {"__builtins__": FUNCTIONS}))
    except ZeroDivisionError:
        return None


json.dump([evaluate(*case) for case in json.load(sys.stdin)], sys.stdout)
