from typing import Any

import numpy as np
import pytest
from kernels import Mutant, draw

import attnlab


@pytest.fixture(scope="module", params=range(30))
def mutant(request: pytest.FixtureRequest) -> Mutant:
    return draw(0, request.param, later=request.param >= 20)


def oracle_arguments(mutant: Mutant, inputs: tuple[Any, ...]) -> dict[str, Any]:
    """The witness with its sequences laid end to end."""
    request = mutant.witness.request
    if not mutant.declaration.paged:
        return dict(zip(("q", "k", "v", "spec"), inputs, strict=True), dtype=request.dtype)
    q, cache, spec = inputs
    slots = [
        (cache.page_table[index, key // cache.page_size], key % cache.page_size)
        for index, keys in enumerate(request.kv_lens)
        for key in range(keys)
    ]
    places = tuple(np.transpose(slots))
    tensors = {"q": q, "k": cache.k[places], "v": cache.v[places], "spec": spec}
    return tensors | {"dtype": request.dtype, "q_lens": request.q_lens, "kv_lens": request.kv_lens}


def test_a_seed_fixes_the_kernels() -> None:
    first, again, other = ([draw(seed, index) for index in range(4)] for seed in (1, 1, 2))
    assert [(str(each), each.witness) for each in first] == [
        (str(each), each.witness) for each in again
    ]
    assert list(map(str, first)) != list(map(str, other))


def test_the_right_kernel_agrees_with_the_oracle(mutant: Mutant) -> None:
    inputs = mutant.witness.inputs(mutant.effect)
    expected, _ = attnlab.attention(**oracle_arguments(mutant, inputs))
    tolerance = 1e-4 + 1e-6 * abs(mutant.effect.score_level)
    np.testing.assert_allclose(mutant.declaration.kernel()(*inputs), expected, atol=tolerance)


def test_a_wrong_kernel_breaks_the_error_bound_on_its_witness(mutant: Mutant) -> None:
    inputs = mutant.witness.inputs(mutant.effect)
    out = mutant.kernel(*inputs)
    assert not np.abs(out - mutant.declaration.kernel()(*inputs)).max() <= 0.01
    with pytest.raises(AssertionError):
        attnlab.assert_close(out, **oracle_arguments(mutant, inputs))
