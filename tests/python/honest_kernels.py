"""Right attention kernels that round in different places, as NumPy models.

Each is called as kernel(q, k, v, spec, dtype). NumPy has no bf16, so the models hold every number
in float32, and round it wherever the real kernel would store it in `dtype`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

FEATURES = ["sink_tokens", "non_causal", "softcap", "alibi", "sink_logits"]
"""What every kernel here takes, beside causal masks, windows, any scale and grouped heads."""

LOG2_E = np.float32(np.log2(np.e))
MOST_SCORES_AT_ONCE = 1 << 23


def rounded(x, dtype):
    """The nearest numbers of `dtype`, as float32. TF32 truncates instead, as tensor cores do."""
    x = np.asarray(x, np.float32)
    bits = x.view(np.uint32)
    match dtype:
        case "f32":
            return x
        case "f16":
            return x.astype(np.float16).astype(np.float32)
        case "bf16":
            return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
        case "tf32":
            return (bits & 0xFFFFE000).view(np.float32)
        case "fp8":  # e4m3: four significant bits, and subnormals below 2^-6
            spacing = np.ldexp(np.float32(1), np.maximum(np.frexp(x)[1] - 4, -9))
            return np.clip(np.rint(x / spacing) * spacing, -448, 448)
    raise ValueError(f"unknown dtype {dtype!r}")


class Block(NamedTuple):
    """Some neighbouring queries. Its scores are [kv_heads, group * queries, keys]."""

    q: np.ndarray  # [kv_heads, rows, dim], with a row for each head of the group and each query
    positions: np.ndarray  # [rows, 1]
    slopes: np.ndarray | None  # [kv_heads, rows, 1]
    sinks: np.ndarray  # [kv_heads, rows, 1]; -inf without sink logits
    keys: np.ndarray  # the positions of the keys that any of the queries sees


def visible(positions, keys, spec):
    distance = positions - keys
    seen = distance >= 0 if spec.causal else np.ones(distance.shape, bool)
    if spec.window is not None:
        seen &= (distance < spec.window) | (keys < spec.sink_tokens)
    return seen


def keys_in_view(positions, kv_len, spec):
    end = np.clip(positions[-1] + 1, 0, kv_len) if spec.causal else kv_len
    begin = 0 if spec.window is None else np.clip(positions[0] - spec.window + 1, 0, end)
    return np.concatenate([np.arange(min(spec.sink_tokens, begin)), np.arange(begin, end)])


def in_blocks(attend_block, q, k, v, spec):
    """Runs attend_block(block, k, v) on each block of queries, with k and v as [heads, keys, dim].

    It returns `out` and `lse` for the block's rows, and so does this for the whole sequence.
    """
    (q_len, q_heads, dim), (kv_len, kv_heads, v_dim) = q.shape, v.shape
    group = q_heads // kv_heads
    q, k, v = (np.asarray(x, np.float32).swapaxes(0, 1) for x in (q, k, v))
    out = np.empty((q_heads, q_len, v_dim), np.float32)
    lse = np.empty((q_heads, q_len), np.float32)
    sinks = np.full(q_heads, -np.inf, np.float32) if spec.sink_logits is None else spec.sink_logits

    def for_rows(of_heads, queries):
        return None if of_heads is None else of_heads.repeat(queries).reshape(kv_heads, -1, 1)

    height = np.clip(MOST_SCORES_AT_ONCE // (q_heads * max(kv_len, 1)), 1, 256)
    for first in range(0, q_len, height):
        queries = slice(first, min(first + height, q_len))
        positions = spec.q_offset + np.arange(queries.start, queries.stop)
        block = Block(
            q=q[:, queries].reshape(kv_heads, -1, dim),
            positions=np.tile(positions, group)[:, None],
            slopes=for_rows(spec.alibi_slopes, len(positions)),
            sinks=for_rows(sinks, len(positions)),
            keys=keys_in_view(positions, kv_len, spec),
        )
        with np.errstate(all="ignore"):  # hidden keys may overflow, and empty rows take log(0)
            block_out, block_lse = attend_block(block, k, v)
        out[:, queries] = block_out.reshape(q_heads, -1, v_dim)
        lse[:, queries] = block_lse.reshape(q_heads, -1)
    return out.swapaxes(0, 1), lse.T


def or_zero(maximum):
    """What to subtract from scores, so that a row that sees nothing gets weights of 0, not NaN."""
    return np.where(maximum == -np.inf, np.float32(0), maximum)


def divide(sums, denominator):
    return sums / np.where(denominator == 0, np.float32(1), denominator)


def softmax_with_sinks(scores, sinks):
    """The weights of the scores, and the lse."""
    maximum = or_zero(np.maximum(scores.max(-1, keepdims=True, initial=-np.inf), sinks))
    weights = np.exp(scores - maximum)
    denominator = weights.sum(-1, keepdims=True) + np.exp(sinks - maximum)
    return divide(weights, denominator), maximum + np.log(denominator)


def fit_exp2():
    """The cubic that is 1 at 0, and has the least relative error from 2^x on [0, 1]: about 1e-4."""
    x = np.linspace(0, 1, 257)[:, None]
    slopes = np.linalg.lstsq(x ** [3, 2, 1] / 2**x, 1 - 2**-x, rcond=None)[0]
    return np.append(slopes, 1).astype(np.float32)


EXP2_CUBIC = fit_exp2()


def polynomial_exp2(x):
    whole = np.floor(np.maximum(x, -127))
    power = np.ldexp(np.polyval(EXP2_CUBIC, x - whole), whole.astype(np.int32))
    return np.where(x < -126, np.float32(0), power)


class Softmax(NamedTuple):
    """An online softmax over some keys, in natural units."""

    maximum: np.ndarray
    denominator: np.ndarray
    sums: np.ndarray

    def finish(self, sinks):
        """`out` and `lse`, once the sink logits have joined the denominator."""
        maximum = or_zero(np.maximum(self.maximum, sinks))
        rescale = np.exp(self.maximum - maximum)
        denominator = self.denominator * rescale + np.exp(sinks - maximum)
        return divide(self.sums * rescale, denominator), maximum + np.log(denominator)


@dataclass(frozen=True, kw_only=True)
class Tiled:
    """An online softmax over tiles of keys.

    Weights are rounded to the dtype before they meet V, and the denominator sums them unrounded.
    """

    tile: int = 128
    most_tiles: int = 16
    last_tile_first: bool = False
    folds_scale: bool = False
    """Scores stay unscaled, and one multiplication scales them and converts them to base 2."""
    prescales_q: bool = False
    """q is multiplied by the scale and rounded to the dtype again."""
    alibi_by_key_index: bool = False
    """Causal rows add slope * j. That shifts a whole row by slope * p, which lse takes back."""
    rescale_threshold: float = 0
    """The running maximum follows only a growth of more than this, in base 2."""
    polynomial_every: int | None = None
    """One key in so many gets its exponential from a cubic."""
    starts_from_sink: bool = False
    """The running maximum starts from the sink logit, so all weights may be far below 1."""
    parts: int = 1
    """Keys are split into parts, whose outputs are stored in the dtype and merged by their lse."""
    products: str = "f32"
    """The precision to which both matrix products cut their operands."""
    weights: str | None = None
    """The precision of the weights, if not the dtype."""
    accumulator: str = "f32"
    """The precision of the output between tiles. It is kept normalised, so it cannot overflow."""

    def __call__(self, q, k, v, spec, dtype):
        def attend_block(block, k, v):
            if self.parts > 1:
                return self.split_and_merge(block, k, v, spec, dtype)
            softmax = self.attend_keys(block, k, v, spec, dtype)
            return softmax.finish(np.float32(-np.inf) if self.starts_from_sink else block.sinks)

        q, k, v = (rounded(x, self.products) for x in (q, k, v))
        if self.prescales_q:
            q = rounded(q * np.float32(spec.scale), dtype)
        out, lse = in_blocks(attend_block, q, k, v, spec)
        return rounded(out, dtype), lse

    def split_and_merge(self, block, k, v, spec, dtype):
        parts = [
            self.attend_keys(block._replace(keys=keys), k, v, spec, dtype)
            for keys in np.array_split(block.keys, self.parts)
        ]
        outs, lses = zip(*(part.finish(np.float32(-np.inf)) for part in parts), strict=True)
        shares, lse = softmax_with_sinks(np.concatenate(lses, -1), block.sinks)
        return sum(shares[..., [i]] * rounded(out, dtype) for i, out in enumerate(outs)), lse

    def attend_keys(self, block, k, v, spec, dtype):
        scale = np.float32(1 if self.prescales_q else spec.scale)
        # The scale of the scores that the loop holds. A maximum needs it to be positive.
        unit = np.float32(spec.softcap or scale if self.folds_scale and scale > 0 else 1)
        to_base_2 = unit * LOG2_E
        by_key_index = self.alibi_by_key_index and spec.causal and block.slopes is not None

        def scores_of(keys):
            scores = block.q @ k[:, keys].swapaxes(1, 2)
            if spec.softcap is None:
                scores *= scale / unit
            else:
                cap = np.float32(spec.softcap)
                scores = np.tanh(scores * (scale / cap)) * (cap / unit)
            if block.slopes is not None:
                steps = keys if by_key_index else -abs(block.positions - keys)
                scores += block.slopes / unit * steps.astype(np.float32)
            return np.where(visible(block.positions, keys, spec), scores, np.float32(-np.inf))

        maximum = (
            block.sinks / unit if self.starts_from_sink else np.full_like(block.sinks, -np.inf)
        )
        denominator = np.isfinite(maximum).astype(np.float32)
        sums = np.zeros((*block.q.shape[:2], v.shape[2]), np.float32)
        for keys in self.tiles_of(block.keys, sums.size):
            scores = scores_of(keys)
            highest = scores.max(-1, keepdims=True)
            grows = (highest - maximum) * to_base_2 > self.rescale_threshold
            rescale = np.where(grows, np.exp2((maximum - highest) * to_base_2), np.float32(1))
            maximum = np.where(grows, highest, maximum)
            weights = self.weights_of(scores, or_zero(maximum), to_base_2)
            denominator = denominator * rescale + weights.sum(-1, keepdims=True)
            weights = rounded(rounded(weights, self.weights or dtype), self.products)
            sums = sums * rescale + weights @ v[:, keys]
            if self.accumulator != "f32":
                sums = rounded(divide(sums, denominator), self.accumulator) * denominator

        maximum = maximum * unit
        if by_key_index:
            maximum -= block.slopes * block.positions.astype(np.float32)
        return Softmax(maximum, denominator, sums)

    def tiles_of(self, keys, outputs):
        """Each tile costs a turn of a Python loop and a pass over the outputs, so tiles grow."""
        most_tiles = np.clip((1 << 21) // outputs, 4, self.most_tiles)
        size = self.tile * max(1, -(-len(keys) // (self.tile * most_tiles)))
        tiles = [keys[first : first + size] for first in range(0, len(keys), size)]
        return tiles[::-1] if self.last_tile_first else tiles

    def weights_of(self, scores, maximum, to_base_2):
        if not self.folds_scale:
            return np.exp(scores - maximum)
        exponents = scores * to_base_2 - maximum * to_base_2
        weights = np.exp2(exponents)
        if self.polynomial_every is not None:
            some = np.s_[..., :: self.polynomial_every]
            weights[some] = polynomial_exp2(exponents[some])
        return weights


def eager(q, k, v, spec, dtype):
    """A chain of tensor operations, each rounded to the dtype, but for a softmax in float32."""

    def stored(x):
        return rounded(x, dtype)

    def attend_block(block, k, v):
        keys = block.keys
        scores = stored(stored(block.q @ k[:, keys].swapaxes(1, 2)) * np.float32(spec.scale))
        if spec.softcap is not None:
            cap = np.float32(spec.softcap)
            scores = stored(stored(np.tanh(stored(scores / cap))) * cap)
        if block.slopes is not None:
            distances = abs(block.positions - keys).astype(np.float32)
            scores = stored(scores - stored(block.slopes * distances))
        scores = np.where(visible(block.positions, keys, spec), scores, np.float32(-np.inf))
        weights, lse = softmax_with_sinks(scores, stored(block.sinks))
        return stored(stored(weights) @ v[:, keys]), lse

    return in_blocks(attend_block, q, k, v, spec)[0]


flash_attention_2 = Tiled(last_tile_first=True, folds_scale=True, alibi_by_key_index=True)
flash_attention_4 = Tiled(
    last_tile_first=True, folds_scale=True, rescale_threshold=8, polynomial_every=4
)
prescaled_q = Tiled(prescales_q=True)
split_parts = Tiled(parts=4, most_tiles=4)
maximum_from_sink = Tiled(starts_from_sink=True)

# These are right only for one who declares their precision.
tf32_products = Tiled(products="tf32")
fp8_weights = Tiled(weights="fp8")
f16_sums = Tiled(accumulator="f16", tile=1, most_tiles=256)


def a100_product(a, b):
    """a @ b for matrices of 16-bit numbers, summed into float32 as an A100's tensor cores do.

    The model is Khattak and Mikaitis's (arXiv 2512.07004). Eight exact products and the running sum
    are aligned to their largest exponent and cut to 24 bits below it. Their sum is cut to float32.
    """

    def exponent(x):
        return np.where(x == 0, -500, np.frexp(x)[1] - 1)

    def truncated(x, last_bit):
        return np.ldexp(np.trunc(np.ldexp(x, -last_bit)), last_bit)

    a, b = a.astype(np.float64).T[:, :, None], b.astype(np.float64)[:, None]  # the terms come first
    total = np.zeros((a.shape[1], b.shape[2]))
    for first in range(0, len(a), 8):
        left, right = a[first : first + 8], b[first : first + 8]
        # Products are not normalised: their exponent is the sum of their factors'.
        last_bit = np.maximum((exponent(left) + exponent(right)).max(0), exponent(total)) - 24
        total = truncated(total, last_bit) + truncated(left * right, last_bit).sum(0)
        total = truncated(total, exponent(total) - 23)
    return total.astype(np.float32)
