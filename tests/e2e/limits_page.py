"""The figures in docs/limits.md and the constants in the code, both as numbers: bytes, milliseconds or counts."""

import re

from harness import ROOT
from methods import METHODS

PAGE = (ROOT / "docs/limits.md").read_text()
SIZES = (ROOT / "common/base/mem.h").read_text()
UNITS = {"": 1, "byte": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40,
         "second": 1000, "minute": 60_000, "hour": 3_600_000, "day": 86_400_000}
# A figure, the file that defines it, and the constant's name.
LINKED = re.findall(r'\[([^]]+)\]\(\.\./(\S+) "(\w+)"\)', PAGE)


def figure(text):
    """Of "64 KiB", "1,024" or "2 minutes". None for other words."""
    match = re.fullmatch(r"([\d,]+) ?(\w*?)s?", text)
    return match and int(match[1].replace(",", "")) * UNITS[match[2]]


def evaluate(expression, source):
    """C's arithmetic on whole numbers, with the names that the source defines."""
    def define(name):
        found = re.search(rf"^#define {name[0]} ([^/\n]*)", source + SIZES, re.M)
        assert found, f"{name[0]} is not defined there"
        return str(evaluate(found[1], source))

    return eval(re.sub(r"\b[A-Z]\w+", define, re.sub(r"UINT64_C|\(size_t\)", "", expression)))


def constant(path, name):
    return evaluate(name, (ROOT / path).read_text()) * (UNITS["minute"] if "MINUTES" in name else 1)


def documented(name):
    [value] = {figure(text) for text, _, linked_name in LINKED if linked_name == name}
    return value


def documented_request_limit(method):
    rows = re.findall(r"^\| (\d+ [KM]iB) \| (.*) \|$", PAGE, re.M)
    return figure(next(size for size, names in rows if f"`{method.name}`" in names or names == "Every other"))


def request_limits():
    """By the method's name, from the method table."""
    rows = re.findall(r"^    X\(.*, +([^,\n]+)\)", (ROOT / "proto/wire/method.h").read_text(), re.M)
    return {method.name: evaluate(limit, "") for method, limit in zip(METHODS, rows)}
