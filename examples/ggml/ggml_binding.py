"""ggml_flash_attn_ext on NumPy arrays, through ctypes. Nothing here uses attnlab's package."""

import ctypes
import os
from contextlib import ExitStack
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

TYPE_CODES = {"float32": 0, "float16": 1, "q4_0": 2, "q8_0": 8}


class InitParams(ctypes.Structure):
    _fields_ = [("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool)]


# The result's type, then the arguments'.
SIGNATURES: dict[str, list[Any]] = {
    "ggml_init": [c_void_p, InitParams],
    "ggml_free": [None, c_void_p],
    "ggml_new_tensor": [c_void_p, c_void_p, c_int, c_int, c_void_p],
    "ggml_row_size": [c_size_t, c_int, c_int64],
    "ggml_quantize_chunk": [c_size_t, c_int, c_void_p, c_void_p, *[c_int64] * 3, c_void_p],
    "ggml_permute": [c_void_p, c_void_p, c_void_p, *[c_int] * 4],
    "ggml_flash_attn_ext": [c_void_p, *[c_void_p] * 5, *[c_float] * 3],
    "ggml_flash_attn_ext_add_sinks": [None, c_void_p, c_void_p],
    "ggml_new_graph": [c_void_p, c_void_p],
    "ggml_build_forward_expand": [None, c_void_p, c_void_p],
    "ggml_backend_get_default_buffer_type": [c_void_p, c_void_p],
    "ggml_backend_buft_get_alloc_size": [c_size_t, c_void_p, c_void_p],
    "ggml_backend_buft_alloc_buffer": [c_void_p, c_void_p, c_size_t],
    "ggml_backend_buffer_get_base": [c_void_p, c_void_p],
    "ggml_backend_buffer_free": [None, c_void_p],
    "ggml_backend_tensor_alloc": [c_int, c_void_p, c_void_p, c_void_p],
    "ggml_backend_view_init": [c_int, c_void_p],
    "ggml_backend_tensor_set": [None, c_void_p, c_void_p, c_size_t, c_size_t],
    "ggml_backend_tensor_get": [None, c_void_p, c_void_p, c_size_t, c_size_t],
    "ggml_backend_supports_op": [c_bool, c_void_p, c_void_p],
    "ggml_backend_graph_compute_async": [c_int, c_void_p, c_void_p],
}


class KernelFault(RuntimeError):
    """What the CUDA runtime said after a launch."""


class Backend:
    """`device` is "cpu" or "cuda". `libraries` is the folder lib of CMakeLists.txt's build."""

    def __init__(self, libraries: Path, device: str, threads: int = 1) -> None:
        self.device = device
        self.ggml = ggml = ctypes.CDLL(str(libraries / f"libggml-{device}.so"), os.RTLD_LAZY)
        for name, (result, *arguments) in SIGNATURES.items():
            getattr(ggml, name).restype, getattr(ggml, name).argtypes = result, arguments
        if device == "cpu":
            ggml.ggml_backend_cpu_init.restype = c_void_p
            self.handle = c_void_p(ggml.ggml_backend_cpu_init())
            ggml.ggml_backend_cpu_set_n_threads(self.handle, threads)
        else:
            ggml.ggml_backend_cuda_init.restype = c_void_p
            ggml.cudaGetErrorString.restype = c_char_p
            self.handle = c_void_p(ggml.ggml_backend_cuda_init(0))

    def attention(
        self,
        q: np.ndarray,
        k: np.ndarray,
        v: np.ndarray,
        *,
        scale: float,
        mask: np.ndarray | None = None,
        sinks: np.ndarray | None = None,
        max_bias: float = 0,
        softcap: float = 0,
        kv_type: str | None = None,
    ) -> np.ndarray:
        """q, k, v and the result are [tokens, heads, dim]. q and sinks are float32.

        With a kv_type, such as "q8_0", ggml quantises k and v to that first.

        The mask is additive, float16 and [1 or heads, queries, keys]. Raises NotImplementedError
        where the back end says that it does not support the operation.
        """
        ggml = self.ggml
        with ExitStack() as cleanup:
            context = ggml.ggml_init(InitParams(1 << 20, None, True))
            cleanup.callback(ggml.ggml_free, context)

            def upload(array: np.ndarray, quantized: str | None = None) -> int:
                extents = (c_int64 * array.ndim)(*array.shape[::-1])
                code = TYPE_CODES[quantized or array.dtype.name]
                tensor: int = ggml.ggml_new_tensor(context, code, array.ndim, extents)
                self._allocate(tensor, cleanup)
                data = self.quantize(array, quantized) if quantized else np.ascontiguousarray(array)
                ggml.ggml_backend_tensor_set(tensor, data.ctypes.data, 0, data.nbytes)
                return tensor

            # As in llama.cpp, these are views with heads before tokens.
            tensors = upload(q), upload(k, kv_type), upload(v, kv_type)
            views = [ggml.ggml_permute(context, tensor, 0, 2, 1, 3) for tensor in tensors]
            for view in views:
                expect_success(ggml.ggml_backend_view_init(view))
            result = ggml.ggml_flash_attn_ext(
                context, *views, None if mask is None else upload(mask), scale, max_bias, softcap
            )
            if sinks is not None:
                ggml.ggml_flash_attn_ext_add_sinks(result, upload(sinks))
            if not ggml.ggml_backend_supports_op(self.handle, result):
                raise NotImplementedError(f"ggml's {self.device} back end refuses this case")

            out = np.full((*q.shape[:2], v.shape[2]), np.nan, np.float32)
            self._allocate(result, cleanup)
            ggml.ggml_backend_tensor_set(result, out.ctypes.data, 0, out.nbytes)
            graph = ggml.ggml_new_graph(context)
            ggml.ggml_build_forward_expand(graph, result)
            expect_success(ggml.ggml_backend_graph_compute_async(self.handle, graph))
            self._wait()
            ggml.ggml_backend_tensor_get(result, out.ctypes.data, 0, out.nbytes)
            return out

    def quantize(self, array: np.ndarray, kv_type: str) -> np.ndarray:
        """The uint8 [..., bytes] that ggml's reference writer makes of [..., dim]."""
        code, dim = TYPE_CODES[kv_type], array.shape[-1]
        floats = np.ascontiguousarray(array, np.float32)
        rows = np.empty((*array.shape[:-1], self.ggml.ggml_row_size(code, dim)), np.uint8)
        self.ggml.ggml_quantize_chunk(
            code, floats.ctypes.data, rows.ctypes.data, 0, floats.size // dim, dim, None
        )
        return rows

    def _allocate(self, tensor: int, cleanup: ExitStack) -> None:
        """A buffer of exactly the tensor's size, so that no padding or neighbour hides an overrun."""
        ggml = self.ggml
        kind = ggml.ggml_backend_get_default_buffer_type(self.handle)
        size = ggml.ggml_backend_buft_get_alloc_size(kind, tensor)
        buffer = ggml.ggml_backend_buft_alloc_buffer(kind, size)
        if buffer is None:
            raise MemoryError(f"ggml cannot allocate {size} bytes")
        cleanup.callback(ggml.ggml_backend_buffer_free, buffer)
        start = ggml.ggml_backend_buffer_get_base(buffer)
        expect_success(ggml.ggml_backend_tensor_alloc(buffer, tensor, start))

    def _wait(self) -> None:
        """In place of ggml_backend_synchronize, which would end the process on a fault."""
        if self.device == "cuda" and self.ggml.cudaDeviceSynchronize() != 0:
            raise KernelFault(self.ggml.cudaGetErrorString(self.ggml.cudaGetLastError()).decode())


def expect_success(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"ggml returned the status {status}")
