"""Scores the suite by the share of mutants of real kernels' PTX that it kills.

Many mutants change nothing. One counts only if the scored run or a longer one tells it from the
original. A run that passes costs minutes, so the mutants that outlive the first cases run together
in one module, and a case that fails is then repeated on halves of them.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from mutations import Mutation
from subjects import CudaKernel, Run, TritonExample

LONGER = (Run("standard", max_len=2100, seed=1), Run("thorough", max_len=300, seed=2))
FIRST_GROUPS = ("window", "options")


@dataclass
class Hunt:
    subject: CudaKernel | TritonExample
    run: Run

    def outcome(self, changes: Sequence[Mutation], only: Sequence[str]) -> tuple[list[str], bool]:
        """The names of the cases that ran, and whether the last of them failed."""
        results = self.subject.check(changes, self.run, only)
        if any("of the PTX" in each["message"] for each in results):
            raise RuntimeError(f"the emulator refused one of: {', '.join(map(str, changes))}")
        names = [each["name"].removesuffix("-instead") for each in results]
        return names, results[-1]["verdict"] == "wrong"

    def culprits(self, pool: list[Mutation], case: str) -> list[Mutation]:
        """Those that fail the case by themselves, given that they fail it together."""
        if len(pool) == 1:
            return pool
        halves = (pool[: len(pool) // 2], pool[len(pool) // 2 :])
        failing = (half for half in halves if self.outcome(half, [case])[1])
        return [each for half in failing for each in self.culprits(half, case)]

    def kills(self, pool: list[Mutation], cases: list[str]) -> dict[Mutation, str]:
        """Each with the first case that fails."""
        killed: dict[Mutation, str] = {}
        while pool:
            ran, failed = self.outcome(pool, cases)
            if not failed:
                break
            cases = cases[cases.index(ran[-1]) :]
            if self.outcome([], cases[:1])[1]:
                raise RuntimeError(f"{cases[0]} of {self.run} fails with no mutation")
            if found := self.culprits(pool, cases[0]):
                killed |= dict.fromkeys(found, cases[0])
                pool = [each for each in pool if each not in found]
                continue
            # They fail only together, so they go on apart.
            return killed | self.kills(pool[::2], cases) | self.kills(pool[1::2], cases)
        return killed


def score(subject: CudaKernel | TritonExample, seed: int, count: int) -> tuple[int, int]:
    """The mutants that are killed, and those that any run tells."""
    scored = Run("standard", subject.max_len, seed=0)
    drawn = subject.draw(Random(seed), scored)[:count]
    first = Hunt(subject, scored)
    if first.outcome([], FIRST_GROUPS)[1]:
        raise RuntimeError(f"{subject.name} fails the first cases with no mutation")
    alive = [each for each in drawn if not first.outcome([each], FIRST_GROUPS)[1]]
    print(f"{subject.name}: {len(alive)} of {len(drawn)} outlive the first cases", flush=True)
    told = {}
    for run in (scored, *LONGER):
        found = Hunt(subject, run).kills(alive, subject.cases(run))
        alive = [each for each in alive if each not in found]
        print(f"{subject.name}: {len(alive)} outlive {run}", flush=True)
        if run != scored:
            told |= found
            for mutation, case in found.items():
                print(f"survivor: {mutation}; {case} of {run} tells it", flush=True)
    tellable = len(drawn) - len(alive)
    print(f"{subject.name}: killed {tellable - len(told)} of {tellable}", flush=True)
    return tellable - len(told), tellable


def main() -> int:
    subjects = {each.name: each for each in (CudaKernel, TritonExample)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subject", choices=list(subjects), action="append")
    parser.add_argument("--count", type=int, default=220, help="mutants to draw of each subject")
    parser.add_argument("--seed", type=int, default=0, help="of the mutants")
    options = parser.parse_args()
    # No right block of these runs comes near it, and an endless loop ends soon.
    os.environ["ATTNLAB_EMULATOR_INSTRUCTION_LIMIT"] = "3000000"
    scores = [
        score(subjects[name](), options.seed, options.count) for name in options.subject or subjects
    ]
    killed, tellable = map(sum, zip(*scores, strict=True))
    print(f"killed {killed} of {tellable} ({killed / tellable:.1%})")
    return 0 if killed >= 0.98 * tellable else 1


if __name__ == "__main__":
    sys.exit(main())
