"""The real kernels whose PTX is mutated."""

import functools
import json
import os
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any
from unittest import mock

import mutations
from mutations import Mutation

import attnlab

Results = list[dict[str, Any]]


@dataclass(frozen=True)
class Run:
    level: str
    max_len: int
    seed: int
    """Of the data, and of the order of warps."""


class CudaKernel:
    """`cuda` in bf16 at dim 64. A changed copy of its module is checked as a user's plugin is."""

    name = "cuda"
    max_len = 1100
    """It splits the keys of a decode from 256, and those of a prefill from 1,024."""
    _ENTRIES = (
        r"\w*attend_tiles\w*bfloat16\w*(7Prefill|6Medium|6Decode)\w*5Plain\w*4HeadILj64E",
        r"\w*append_tokens\w*uint4",
    )
    _FEATURES = "sink_tokens,non_causal,prefix,lookahead,local_block,softcap,alibi,sink_logits"

    def __init__(self) -> None:
        self._prefix = Path(attnlab.__file__).parent
        module = (self._prefix / "lib/attnlab/cuda-emulator.so").read_bytes()
        if b".entry " not in module:
            raise SystemExit("its PTX is compressed: build with -DATTNLAB_COMPRESS_KERNELS=OFF")
        # A plugin cannot take the names of attnlab's own kernels.
        self._module = re.sub(rb"cuda(?=(-hopper|-simple)?\0)", b"copy", module)

    def draw(self, random: Random, run: Run) -> list[Mutation]:
        return mutations.draw(self._module.decode("latin-1"), self._ENTRIES, random)

    def cases(self, run: Run) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            return self._command(Path(folder), [], run, "--list").stdout.split()

    def check(self, changes: Sequence[Mutation], run: Run, only: Sequence[str]) -> Results:
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report.json")
            flags = ("--json", str(report), "--stop-at-failure", "--only", ",".join(only))
            done = self._command(Path(folder), changes, run, *flags)
            if not report.exists():
                raise RuntimeError(done.stderr)
            results: Results = json.loads(report.read_text())["results"]
            return results

    def _command(
        self, folder: Path, changes: Sequence[Mutation], run: Run, *flags: str
    ) -> subprocess.CompletedProcess[str]:
        plugin = folder / "mutant.so"
        plugin.write_bytes(mutations.apply(self._module, changes))
        command = [
            *(self._prefix / "bin/attnlab", "check", "--plugin", plugin, "--kernel", "copy"),
            *("--dtype", "bf16", "--head-dim", "64", "--no-diagnose", *flags),
            *("--features", self._FEATURES + ",q_offset,empty_rows,batch_invariant"),
            *("--level", run.level, "--max-len", str(run.max_len), "--seed", str(run.seed)),
        ]
        settings = os.environ | {
            "LD_LIBRARY_PATH": str(self._prefix / "lib"),
            "ATTNLAB_EMULATOR_SEED": str(run.seed),
        }
        return subprocess.run(
            command, cwd=folder, env=settings, capture_output=True, text=True, check=False
        )


class TritonExample:
    """Triton compiles many forms of a kernel. Of each, the one that most launches use is changed."""

    name = "triton"
    max_len = 300

    def __init__(self) -> None:
        import triton_attention
        from attnlab import _triton

        self._check, self._hook = triton_attention.check, _triton
        self._load = _triton._load
        self._text = b""
        """Those forms, end to end with a zero byte between."""

    def draw(self, random: Random, run: Run) -> list[Mutation]:
        with mock.patch.object(self._hook, "_load", wraps=self._load) as loads:
            self._run(run, ())
        uses = Counter(call.args[0] for call in loads.call_args_list)
        names = ("attend_kernel", "append_kernel")
        self._text = b"\0".join(
            max((ptx for ptx in uses if f".entry {name}".encode() in ptx), key=uses.__getitem__)
            for name in names
        )
        return mutations.draw(self._text.decode("latin-1"), names, random)

    def cases(self, run: Run) -> list[str]:
        return [each["name"] for each in self._run(run, (), _only_lists=True)]

    def check(self, changes: Sequence[Mutation], run: Run, only: Sequence[str]) -> Results:
        changed = mutations.apply(self._text, changes).split(b"\0")
        instead = dict(zip(self._text.split(b"\0"), changed, strict=True))

        @functools.cache
        def load(ptx: bytes, arch: int) -> Any:
            return (
                self._hook.Module(instead[ptx], arch, True)
                if ptx in instead
                else self._load(ptx, arch)
            )

        with mock.patch.object(self._hook, "_load", load):
            return self._run(run, only)

    def _run(self, run: Run, only: Sequence[str], **options: Any) -> Results:
        with attnlab.emulate(80, seed=run.seed):
            options |= {"stop_at_failure": True, "diagnose": False, "progress": False}
            return self._check(dtype="bf16", only=only, **vars(run), **options).results
