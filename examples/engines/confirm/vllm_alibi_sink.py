"""With ALiBi and a sink, unified attention's result depends on where the chunk begins."""

import math

import torch
from interpreted import unified, wide_table

options = {"alibi_slopes": torch.ones(1), "sinks": torch.zeros(1)}
alone = unified([1.0, 1.0], 1, wide_table(), **options)
together = unified([1.0, 1.0], 2, wide_table(), **options)
right = (math.exp(-1) + 1) / (math.exp(-1) + 1 + 1)
print(f"the second token should give {right:.3f}: alone {alone:.3f}, in a chunk {together:.3f}")
assert abs(alone - right) < 1e-5 and abs(together - right) > 0.1
