"""The cache writer ignores the value cache's strides, and the head stride of its inputs."""

import torch
from interpreted import DIM, ONE, PAGE, vllm
from torch import Tensor


def is_stored(new: Tensor, v_cache: Tensor) -> bool:
    k_cache = torch.zeros(1, PAGE, 2, DIM)
    vllm("triton_reshape_and_cache_flash").triton_reshape_and_cache_flash(
        new, new, k_cache, v_cache, torch.arange(2), "auto", ONE, ONE
    )
    return torch.equal(v_cache[0, :2], new)


tokens = torch.arange(1.0, 1 + 4 * DIM).view(2, 2, DIM)
dense = is_stored(tokens, torch.zeros(1, PAGE, 2, DIM))
other_cache = is_stored(tokens, torch.zeros(1, 2, PAGE, DIM).transpose(1, 2))
other_input = is_stored(tokens.transpose(0, 1), torch.zeros(1, PAGE, 2, DIM))
print(f"2 tokens of 2 heads are stored rightly: if all is dense, {dense}")
print(f"if heads come first in the value cache, {other_cache}; or in the inputs, {other_input}")
assert dense and not other_cache and not other_input
