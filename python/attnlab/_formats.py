"""Keys and values to and from the bytes of a cache format."""

from attnlab import _core
from attnlab._arrays import FLOATS, Array, like, to_host
from attnlab._options import to_settings


def quantize(x: Array, kv_dtype: object, *, scale: float = 1.0, dtype: object = None) -> Array:
    """The uint8 [..., bytes] that a cache stores for x [..., dim].

    Scales that a format keeps apart follow the codes, and its biases follow those. `scale` is the
    k_scale or v_scale. `dtype` is q's, and by default x's.
    """
    host = to_host("x", x, FLOATS)
    own = "f32" if host[1] == "f64" else host[1]
    settings = to_settings({"kv_dtype": kv_dtype, "k_scale": scale, "dtype": dtype or own})
    rows = like(x, _core.quantize(host, settings))
    return rows.reshape(*x.shape[:-1], rows.shape[-1])


def dequantize(
    rows: Array, kv_dtype: object, dim: int, *, scale: float = 1.0, dtype: object = "f32"
) -> Array:
    """The float32 [..., dim] that such rows stand for. `dtype` is q's, which MLX's scales have."""
    settings = to_settings({"kv_dtype": kv_dtype, "k_scale": scale, "dtype": dtype})
    host = to_host("rows", rows, ("uint8", "fp8", "fp8_e5m2"))
    return like(rows, _core.dequantize(host, settings, dim)).reshape(*rows.shape[:-1], dim)
