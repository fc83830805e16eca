"""Finds the loop that holds a kernel's matrix instructions, and the shortest way once round it.

Instructions are the nodes of a graph, numbered by their place in the listing. Loops come from that
graph and not from addresses, since ptxas moves spin loops and rare branches behind a kernel's end.
"""

import re
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import NamedTuple

from machine_code import Instruction


@dataclass(frozen=True)
class HotLoop:
    path: int
    """Instructions on the shortest of the rounds that do the most matrix work."""
    with_copies: int
    """The same, among those of them that also start the most `cp.async` copies."""
    size: int
    matrix: int
    path_matrix: int
    """Less than `matrix` only if no round can run all of the loop's matrix instructions."""
    products: float
    """A warp's matrix work in that round, as a number of m16n8k16 instructions."""


class Round(NamedTuple):
    """What a way through a loop has executed. The greater tuple is the better way."""

    products: float = 0
    copies: int = 0
    minus_length: int = 0
    matrix: int = 0


def products(instruction: Instruction) -> float:
    if "MMA." not in instruction.opcode or instruction.operands.startswith("RZ"):
        return 0  # a wgmma into RZ only closes a group
    if shape := re.match(r"[HQI]GMMA\.64x(\d+)x(\d+)", instruction.opcode):
        return int(shape[1]) * int(shape[2]) / (8 * 16)
    if shape := re.match(r"[HQI]MMA\.168(\d+)", instruction.opcode):
        return int(shape[1]) / 16
    raise ValueError(f"the shape of {instruction.opcode} is not known")


class Flow:
    """A kernel's control flow. A call that returns is one node, with its function's cost."""

    def __init__(self, code: list[Instruction]) -> None:
        self.code = code
        self.place = {instruction.address: node for node, instruction in enumerate(code)}
        self.costs = [1] * len(code)
        self.successors = [self.next_nodes(node) for node in range(len(code))]
        calls = [node for node, each in enumerate(code) if each.opcode.startswith("CALL.REL")]
        lengths = {entry: self.steps_to_return(entry) for entry in map(self.target, calls)}
        for call in calls:
            if not lengths[self.target(call)]:  # how ptxas leaves some long loops
                self.successors[call] = self.branch(call)
            elif not code[call].guard:
                self.costs[call] += lengths[self.target(call)]
        self.rank = self.reverse_postorder()

    def target(self, node: int) -> int:
        return self.place[int(self.code[node].operands.split()[-1], 16)]

    def onward(self, node: int) -> list[int]:
        return [node + 1] if node + 1 < len(self.code) else []

    def branch(self, node: int) -> list[int]:
        is_conditional = self.code[node].guard or "," in self.code[node].operands
        return [self.target(node), *(self.onward(node) if is_conditional else [])]

    def next_nodes(self, node: int) -> list[int]:
        _, guard, opcode, _ = self.code[node]
        kind = opcode.partition(".")[0]
        if kind in ("BRX", "BRXU", "JMP", "JMX", "JMXU"):
            raise ValueError(f"the targets of {opcode} are not known")
        if kind in ("EXIT", "RET", "BPT") and not guard:
            return []
        return self.branch(node) if kind == "BRA" and guard != "!PT" else self.onward(node)

    def steps_to_return(self, entry: int) -> int:
        """The fewest instructions up to and with a RET, or 0 if there is none."""
        steps, queue = {entry: 1}, deque([entry])
        while queue:
            node = queue.popleft()
            if self.code[node].opcode.startswith("RET"):
                return steps[node]
            for following in self.successors[node]:
                if following not in steps:
                    steps[following] = steps[node] + 1
                    queue.append(following)
        return 0

    def reverse_postorder(self) -> dict[int, int]:
        """The reachable nodes, ranked so that only an edge that closes a loop leads backwards."""
        finished, seen, stack = [], {0}, [(0, iter(self.successors[0]))]
        while stack:
            following = next(stack[-1][1], None)
            if following is None:
                finished.append(stack.pop()[0])
            elif following not in seen:
                seen.add(following)
                stack.append((following, iter(self.successors[following])))
        return {node: rank for rank, node in enumerate(reversed(finished))}

    def loops(self) -> dict[int, set[int]]:
        """For each node that an edge leads back to, its head: the nodes on a way round."""
        predecessors = defaultdict(list)
        for node in self.rank:
            for following in self.successors[node]:
                predecessors[following].append(node)
        loops = {}
        for head, rank in self.rank.items():
            body, pending = set(), [head]
            while pending:
                for node in predecessors[pending.pop()]:
                    if node not in body and self.rank[node] >= rank:
                        body.add(node)
                        pending.append(node)
            if head in body:
                loops[head] = body
        return loops

    def best_round(self, head: int, body: set[int], copies_count: bool) -> Round:
        """It takes no backward edge but the last, so it passes an inner loop at most once."""
        arrivals, rounds = {head: Round()}, []
        for node in sorted(body, key=self.rank.__getitem__):
            if node not in arrivals:
                continue
            before, work = arrivals[node], products(self.code[node])
            is_copy = copies_count and self.code[node].opcode.startswith("LDGSTS")
            after = Round(
                before.products + work,
                before.copies + is_copy,
                before.minus_length - self.costs[node],
                before.matrix + (work > 0),
            )
            for following in self.successors[node]:
                if following == head:
                    rounds.append(after)
                elif self.rank[following] > self.rank[node]:
                    arrivals[following] = max(after, arrivals.get(following, after))
        return max(rounds)


def hot_loop(code: list[Instruction]) -> HotLoop | None:
    """Of several innermost loops, such as one with a mask and one without, it is the leanest."""
    matrix = {node for node, instruction in enumerate(code) if products(instruction)}
    if not matrix:
        return None
    flow = Flow(code)
    loops = {head: body for head, body in flow.loops().items() if body & matrix}
    innermost = []
    for head, body in loops.items():
        if body & loops.keys() != {head}:
            continue
        shortest = flow.best_round(head, body, copies_count=False)
        if shortest.products:
            innermost.append(
                HotLoop(
                    path=-shortest.minus_length,
                    with_copies=-flow.best_round(head, body, copies_count=True).minus_length,
                    size=len(body),
                    matrix=len(body & matrix),
                    path_matrix=shortest.matrix,
                    products=shortest.products,
                )
            )
    return min(innermost, key=lambda loop: loop.path / loop.products, default=None)
