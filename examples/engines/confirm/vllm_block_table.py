"""Two kernels read past the block table. Unreadable memory right after it makes that a crash."""

import ctypes
import mmap
import multiprocessing
import resource
import signal
from collections.abc import Callable

import torch
from interpreted import prefix_prefill, unified
from torch import Tensor


def guarded_table(entries: int) -> Tensor:
    memory = torch.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), dtype=torch.int32)
    guard = ctypes.c_void_p(memory.data_ptr() + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return memory[: mmap.PAGESIZE // 4][None, -entries:]


def exit_code(kernel: Callable[[Tensor], float], entries: int) -> int | None:
    child = multiprocessing.get_context("fork").Process(
        target=lambda: kernel(guarded_table(entries))
    )
    child.start()
    child.join()
    return child.exitcode


resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
kernels: dict[str, Callable[[Tensor], float]] = {
    "unified_attention": lambda table: unified([1.0, 1.0], 2, table),
    "prefix_prefill": lambda table: prefix_prefill([1.0], 1.0, table),
}
for name, kernel in kernels.items():
    spare, exact = exit_code(kernel, 2), exit_code(kernel, 1)
    print(f"{name} on 2 keys in one block: exit {spare} with 2 entries, and {exact} with 1")
    assert spare == 0 and exact == -signal.SIGSEGV
