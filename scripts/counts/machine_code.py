"""The kernels of a cubin, object file or library, as NVIDIA's cuobjdump lists them."""

import os
import re
import shutil
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

INSTRUCTION = re.compile(
    r"^\s*/\*([0-9a-f]{4,})\*/\s+(?:@(\S+)\s+)?([\w.]+) *([^;]*);", re.MULTILINE
)


class Instruction(NamedTuple):
    address: int
    guard: str
    opcode: str
    operands: str


@dataclass
class Kernel:
    symbol: str
    name: str
    arch: str
    registers: int
    instructions: list[Instruction]


def parse_instructions(listing: str) -> list[Instruction]:
    return [
        Instruction(int(address, 16), guard, opcode, operands.strip())
        for address, guard, opcode, operands in INSTRUCTION.findall(listing)
    ]


def shorten(demangled: str) -> str:
    """Without the result, the parameters, namespaces, spaces and the types of numbers."""
    name = re.sub(r"\(anonymous namespace\)::|\b\w+::|^void |__nv_", "", demangled)
    name = re.sub(r"\([\w ]+\)(?=-?\d)|(?<=\d)[ul]+\b", "", name)
    return name.partition("(")[0].replace(" ", "")


def short_names(symbols: list[str]) -> list[str]:
    demangled = subprocess.check_output(["c++filt"], input="\n".join(symbols), text=True)
    return [shorten(line) for line in demangled.splitlines()]


def cuobjdump(*arguments: str | Path) -> str:
    """That of this Python's packages, or else of the path. It runs nvdisasm."""
    path = f"{sysconfig.get_path('purelib')}/nvidia/cu13/bin{os.pathsep}{os.environ['PATH']}"
    if not all(shutil.which(tool, path=path) for tool in ("cuobjdump", "nvdisasm")):
        raise ValueError("cuobjdump or nvdisasm is missing: install .ci/requirements.txt")
    done = subprocess.run(
        ["cuobjdump", *arguments],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise ValueError(done.stderr.strip() or f"cuobjdump ended with status {done.returncode}")
    return done.stdout


def toolchain(file: Path) -> str:
    """The ptxas that signed the machine code. Compression can hide that."""
    versions = set(
        re.findall(rb"Cuda compilation tools, release [\d.]+, V([\d.]+)\0", file.read_bytes())
    )
    return "+".join(f"ptxas {version.decode()}" for version in sorted(versions)) or "unknown"


def disassemble(file: Path, arch: str, symbols: list[str]) -> dict[str, list[Instruction]]:
    listing = cuobjdump("-sass", "-arch", arch, "-fun", ",".join(symbols), file)
    parts = re.split(r"Function : (\S+)", listing)
    return {symbol: parse_instructions(text) for symbol, text in zip(parts[1::2], parts[2::2])}


def read_kernels(file: Path, only: str = "") -> list[Kernel]:
    """Those in whose short name, followed by a space and the architecture, `only` is found."""
    # A bare cubin names its architecture only in the list of its parts.
    arch = "".join(re.findall(r"\bsm_\d+[a-z]?", cuobjdump("-lelf", file))[-1:])
    found = []
    usage = cuobjdump("-res-usage", file)
    for new_arch, symbol, registers in re.findall(
        r"arch = (\w+)|Function (\S+):\s+REG:(\d+)", usage
    ):
        arch = new_arch or arch
        if symbol:
            found.append((symbol, arch, int(registers)))
    kernels = [
        Kernel(symbol, name, arch, registers, [])
        for (symbol, arch, registers), name in zip(found, short_names([each[0] for each in found]))
        if re.search(only, f"{name} {arch}")
    ]

    def fill_in(arch: str) -> None:
        wanted = [kernel for kernel in kernels if kernel.arch == arch]
        code = disassemble(file, arch, [kernel.symbol for kernel in wanted])
        for kernel in wanted:
            kernel.instructions = code[kernel.symbol]

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill_in, {kernel.arch for kernel in kernels}))
    return kernels
