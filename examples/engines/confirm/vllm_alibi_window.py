"""With ALiBi, prefix_prefill ignores the window."""

import torch
from interpreted import prefix_prefill, wide_table

plain = prefix_prefill([8.0], 2.0, wide_table(), sliding_window=1)
alibi = prefix_prefill([8.0], 2.0, wide_table(), sliding_window=1, alibi_slopes=torch.zeros(1))
print(f"values 8 and 2 under a window of 1 should give 2: {plain:g}, and with slope 0, {alibi:g}")
assert abs(plain - 2) < 1e-5 and abs(alibi - 5) < 1e-5
