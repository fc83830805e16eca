"""prefix_prefill multiplies values left of the window by zero, so a NaN there spoils the row."""

import math

from interpreted import prefix_prefill, wide_table

finite = prefix_prefill([8.0], 2.0, wide_table(), sliding_window=1)
nan = prefix_prefill([math.nan], 2.0, wide_table(), sliding_window=1)
print(f"a window of 1 on the value 2 should give 2: after an 8, {finite:g}; after a NaN, {nan:g}")
assert abs(finite - 2) < 1e-5 and math.isnan(nan)
