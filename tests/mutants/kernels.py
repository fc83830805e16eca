"""Wrong kernels from a seed: right attention, and one effect under one or two conditions."""

from dataclasses import dataclass
from random import Random

import term_effects
from conditions import Condition, draw_conditions, rows_where
from declarations import DECLARATIONS, LATER_DECLARATIONS, Declaration, Kernel
from effects import Effect, draw_effect, draw_kind
from facts import Request
from witness import Witness, find_witness


@dataclass(frozen=True)
class Mutant:
    index: int
    declaration: Declaration
    kind: str
    effect: Effect
    conditions: tuple[Condition, ...]
    witness: Witness

    @property
    def kernel(self) -> Kernel:
        return self.declaration.kernel(self.effect, self.conditions + self.effect.needs)

    def can_err_on(self, request: Request) -> bool:
        return rows_where(self.conditions + self.effect.needs, request) is not None

    def __str__(self) -> str:
        when = " and ".join(condition.text for condition in self.conditions)
        return (
            f"{self.index} ({self.declaration}): if {when}, {self.effect.text}. "
            f"Witness: {self.witness.request}"
        )


def declaration_of(index: int, later: bool = False) -> Declaration:
    turns = LATER_DECLARATIONS if later else DECLARATIONS
    return turns[index % len(turns)]


def draw(seed: int, index: int, later: bool = False) -> Mutant:
    """A draw without a witness is repeated, with its declaration, kind and number of conditions.

    With `later`, the fault lies in a latent cache, lists, extra keys, a tree or spans.
    """
    random = Random(f"{seed}/{index}")
    declaration = declaration_of(index, later)
    kind = (
        random.choice(["lists", *term_effects.KINDS])
        if later
        else draw_kind(random, declaration.paged)
    )
    count = random.choice((1, 2))
    more = [term_effects.FAMILY] if later else []
    while True:
        effect = (
            random.choice(term_effects.KINDS[kind](random)) if later else draw_effect(random, kind)
        )
        conditions = draw_conditions(random, count, declaration.dtypes, declaration.paged, *more)
        if witness := find_witness(random, declaration, effect, conditions + effect.needs):
            return Mutant(index, declaration, kind, effect, conditions, witness)
