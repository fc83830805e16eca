"""The few ways in which kernels present themselves to the suite."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from conditions import Condition, rows_where
from facts import Request, dense_request, paged_requests
from staged import Fault, attend, attend_pages, no_fault

import attnlab

FEATURES = ("softcap", "alibi", "sink_logits", "sink_tokens", "non_causal")
LATER_FEATURES = ("latent", "indices", "extra_keys", "tree", "spans")

Kernel = Callable[..., np.ndarray]
"""Of (q, k, v, spec), or of (q, cache, spec) if it is paged."""


@dataclass(frozen=True)
class Declaration:
    paged: bool
    dtypes: tuple[str, ...]
    has_later_terms: bool = False

    def __str__(self) -> str:
        return f"{'paged' if self.paged else 'dense'} {','.join(self.dtypes)}"

    def requests(self, *arguments: Any) -> list[Request]:
        q, k_or_cache, spec = arguments[0], arguments[1], arguments[-1]
        if self.paged:
            return paged_requests(q, k_or_cache, spec, self.dtypes)
        return [dense_request(q, k_or_cache, spec, self.dtypes)]

    def kernel(self, fault: Fault = no_fault, conditions: tuple[Condition, ...] = ()) -> Kernel:
        """Right attention, but for the rows in which all conditions hold."""
        run: Kernel = attend_pages if self.paged else attend

        def rows_of(request: Request, arguments: tuple[Any, ...]) -> np.ndarray:
            rows = rows_where(conditions, request)
            if rows is None:
                return run(*arguments, request, no_fault)
            out = run(*arguments, request, fault)
            if rows.all():
                return out
            return np.where(rows[..., None], out, run(*arguments, request, no_fault))

        def kernel(*arguments: Any) -> np.ndarray:
            outs = [rows_of(request, arguments) for request in self.requests(*arguments)]
            return np.concatenate(outs) if outs else np.zeros(arguments[0].shape, np.float32)

        return kernel

    def check(self, kernel: Kernel, **options: Any) -> attnlab.Report:
        features = FEATURES + LATER_FEATURES if self.has_later_terms else FEATURES
        options |= {"dtype": list(self.dtypes), "features": features}
        if self.paged:
            return attnlab.check_paged(attend=kernel, **options)
        return attnlab.check(kernel, **options)


_WITH_F32 = Declaration(paged=False, dtypes=("f32", "f16"))
_BF16 = Declaration(paged=False, dtypes=("bf16",))
_PAGED = Declaration(paged=True, dtypes=("f16", "bf16"))

DECLARATIONS = (_WITH_F32, _BF16, _WITH_F32, _PAGED, _BF16, _WITH_F32, _BF16, _PAGED)
"""Kernels take these in turn. Each distinct one costs the score a whole run of the suite."""
LATER_DECLARATIONS = (
    replace(_WITH_F32, has_later_terms=True),
    replace(_BF16, has_later_terms=True),
)
"""Likewise, the kernels whose fault lies in one of LATER_FEATURES."""
