"""Small changes to one line of PTX. Each leaves the line valid, and no longer than it was."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from random import Random

_OTHER_COMPARISON = {"lt": "le", "le": "lt", "gt": "ge", "ge": "gt", "eq": "ne", "ne": "eq"}
_ARITHMETIC = r"\s*(add|sub|mul|mad|fma|shl|shr|and|or|xor|setp|min|max|selp|mov|div|rem)\."
_REGISTER = r"%(r|rd|rs|f|p)\d+"


@dataclass(frozen=True)
class Mutation:
    kind: str
    offset: int
    """Of the line, in the text."""
    old: str
    new: str
    source: str

    def __str__(self) -> str:
        old, new = (" ".join(line.split()) for line in (self.old, self.new))
        return f"{self.kind} at {self.source}: '{old}' becomes '{new}'"


def _comparison(line: str, before: str, random: Random) -> str:
    return re.sub(r"(?<=setp\.)(lt|le|gt|ge|eq|ne)", lambda m: _OTHER_COMPARISON[m[1]], line)


def _constant(line: str, before: str, random: Random) -> str:
    if not re.match(_ARITHMETIC, line):
        return line
    if found := re.search(r"0f([0-9A-F]{8})", line):  # doubled or halved
        return line.replace(found[1], f"{int(found[1], 16) ^ 1 << 23:08X}", 1)
    step = random.choice((-1, 1))
    return re.sub(r"(?<=, )-?\d+(?=[,;])", lambda m: str(int(m[0]) + step), line, count=1)


def _predicate(line: str, before: str, random: Random) -> str:
    return re.sub(r"^(\s*)@(!?)", lambda m: m[1] + ("@" if m[2] else "@!"), line)


def _operand(line: str, before: str, random: Random) -> str:
    """A source becomes another register of its sort from the lines just above."""
    sources = list(re.finditer(_REGISTER, line))[1:]
    if not re.match(_ARITHMETIC, line) or not sources or "{" in line:
        return line
    source = random.choice(sources)
    others = [m[0] for m in re.finditer(_REGISTER, before) if m[1] == source[1]]
    return line[: source.start()] + random.choice(others or [source[0]]) + line[source.end() :]


def _barrier(line: str, before: str, random: Random) -> str:
    return "" if re.match(r"\s*(bar\.|barrier\.|cp\.async\.wait)[^;]*;\s*$", line) else line


_KINDS: dict[str, Callable[[str, str, Random], str]] = {
    "comparison": _comparison,
    "constant": _constant,
    "predicate": _predicate,
    "operand": _operand,
    "barrier": _barrier,
}


def _lines(text: str, entry: str) -> Iterator[tuple[int, str, str]]:
    """The offset, text and place in the source of each line of the kernels that match."""
    # Machine code holds a copy of the PTX for debuggers, whose lines end in zero bytes.
    for kernel in re.finditer(rf"\.entry {entry}\w*\([^\0]*?\n}}\n", text):
        module_end = text.find("\0", kernel.end()) % (len(text) + 1)
        rest = text[kernel.end() : module_end]
        files = dict(re.findall(r'\.file\s+(\d+) "(?:[^"]*/)?([^"]*)"', rest))
        source = "an unknown line"
        for line in re.finditer(r"[^\n]+", kernel[0]):
            if place := re.match(r"\s*\.loc\s+(\d+) (\d+)", line[0]):
                source = f"{files.get(place[1])}:{place[2]}"
            yield kernel.start() + line.start(), line[0], source


def draw(text: str, entries: Sequence[str], random: Random) -> list[Mutation]:
    """Of the kernels whose names match, at most one to a line. The kinds take turns."""
    lines = [line for entry in entries for line in _lines(text, entry)]
    by_kind = []
    for kind, change in _KINDS.items():
        found = []
        for offset, old, source in lines:
            new = change(old, text[offset - 300 : offset], random)
            short = " ".join(new.replace(", ", ",").split())
            if new != old and len(short) <= len(old):
                found.append(Mutation(kind, offset, old, short.ljust(len(old)), source))
        by_kind.append(random.sample(found, len(found)))
    drawn: dict[int, Mutation] = {}
    for turn in zip_longest(*by_kind):
        for mutation in filter(None, turn):
            drawn.setdefault(mutation.offset, mutation)
    return list(drawn.values())


def apply(data: bytes, mutations: Sequence[Mutation]) -> bytes:
    changed = bytearray(data)
    for each in mutations:
        changed[each.offset : each.offset + len(each.old)] = each.new.encode()
    return bytes(changed)
