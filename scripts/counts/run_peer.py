"""run_peer.py PEER POINT CODE: runs a peer once on the emulated H100, and has the oracle judge it.

It leaves the peer's machine code in the file CODE. Each run needs a process of its own, since a
build of FlashAttention takes over PyTorch's allocator, and holds only this point's kernel.
"""

import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

import attnlab
import flash_build
from points import DIM, PAGE_SIZE, POINTS, Point

SCALE = DIM**-0.5
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Of q, k and v, each [batch, tokens, heads, dim]."""


def load_flash(peer: str, point_name: str, code: Path) -> Attend:
    """The calls are those that its flash_attn_func makes."""
    flash, window = flash_build.FLASH[peer], POINTS[point_name].window
    library = flash_build.build(flash, point_name)
    code.symlink_to(library)
    spec = importlib.util.spec_from_file_location(flash.module, library)
    assert spec and spec.loader
    flags = sys.getdlopenflags()
    sys.setdlopenflags(os.RTLD_LAZY)
    module = importlib.util.module_from_spec(spec)
    sys.setdlopenflags(flags)
    spec.loader.exec_module(module)
    left = window - 1 if window else -1
    if peer == "FlashAttention-2":
        options = (None, None, 0.0, SCALE, True, left, -1, 0.0, False, None)
        return lambda q, k, v: module.fwd(q, k, v, *options)[0]
    return lambda q, k, v: torch.ops.flash_attn_3.fwd(
        q, k, v, softmax_scale=SCALE, is_causal=True, window_size_left=left
    )[0]


def load_vllm(point: Point, code: Path) -> Attend:
    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        import triton

        from vllm_attention import unified

        order = torch.randperm(point.batch * point.keys // PAGE_SIZE)
        k, v = (each.view(-1, PAGE_SIZE, point.kv_heads, DIM)[order] for each in (k, v))
        cache: Any = SimpleNamespace(
            k=k,
            v=v,
            kv_dtype=None,
            page_size=PAGE_SIZE,
            page_table=order.argsort().view(point.batch, -1).int(),
            kv_lens=torch.full((point.batch,), point.keys).int(),
            q_indptr=torch.arange(point.batch + 1).int() * point.queries,
        )
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TRITON_CACHE_DIR"] = folder
            with attnlab.emulate(90):
                out = unified(
                    q.flatten(0, 1), cache, attnlab.Spec(scale=SCALE, window=point.window)
                )
            (ptx,) = Path(folder).glob("*/kernel_unified_attention.ptx")
            # The step that emulate() leaves out, with Triton's own ptxas and its options.
            target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
            backend = triton.compiler.make_backend(target)
            code.write_bytes(backend.make_cubin(ptx.read_text(), {}, backend.parse_options({}), 90))
        return out

    return attend


def main(peer: str, point_name: str, code: Path) -> None:
    point = POINTS[point_name]
    is_flash = peer in flash_build.FLASH
    attend = load_flash(peer, point_name, code) if is_flash else load_vllm(point, code)
    torch.manual_seed(0)
    q = torch.randn(point.batch, point.queries, point.q_heads, DIM).bfloat16()
    k, v = (torch.randn(point.batch, point.keys, point.kv_heads, DIM).bfloat16() for _ in "kv")
    out = attend(q, k, v).reshape(q.shape)
    attnlab.assert_close(
        *(each.flatten(0, 1) for each in (out, q, k, v)),
        window=point.window,
        q_lens=[point.queries] * point.batch,
        kv_lens=[point.keys] * point.batch,
    )


if __name__ == "__main__":
    if len(sys.argv) != 4:
        raise SystemExit(__doc__)
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
