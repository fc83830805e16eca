"""Builds FlashAttention-2 and -3 against the emulator: their host code, and one kernel at a time.

Every product is named by a hash of what it is made from, so a folder of them can be kept or moved.
"""

import hashlib
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from shutil import which

HERE = Path(__file__).parent
BUILD = HERE.parents[1] / "build"
CACHE = BUILD / "counts"
TORCH = Path(sysconfig.get_path("purelib")) / "torch"
NVCC = "nvcc -O3 --use_fast_math --expt-relaxed-constexpr -Xcompiler -fPIC"


@dataclass(frozen=True)
class Flash:
    module: str
    api: str
    headers: tuple[str, ...]
    nvcc_flags: str
    """Those of its setup.py for an H100, with the PTX kept for the emulator."""
    instances: dict[str, dict[str, str]]
    """For each point, the files of kernels, and the switches that are on in each."""


FA2 = "flash_attn-2.8.3.post2/csrc"
FA3 = "xformers-0.0.33.post2/third_party/flash-attention"
FA2_FILE = FA2 + "/flash_attn/src/flash_fwd_{}_sm80.cu"
FA3_FILE = FA3 + "/hopper/instantiations/flash_fwd_hdim128_{}_sm90.cu"
EVEN = "IsEvenMNConst IsEvenKConst"
FLASH = {
    "FlashAttention-2": Flash(
        "flash_attn_2_cuda",
        f"{FA2}/flash_attn/flash_api.cpp",
        (f"{FA2}/flash_attn/src", f"{FA2}/cutlass/include"),
        "-std=c++20 -gencode arch=compute_90,code=[sm_90,compute_90] --expt-extended-lambda",
        {
            "prefill 1k": {FA2_FILE.format("hdim128_bf16_causal"): EVEN},
            "prefill 4k": {FA2_FILE.format("hdim128_bf16_causal"): EVEN},
            "window 1k in 4k": {FA2_FILE.format("hdim128_bf16"): f"{EVEN} Is_local"},
            "decode 1 x 8k": {FA2_FILE.format("split_hdim128_bf16"): "IsEvenKConst Split"},
            "decode 32 x 2k": {FA2_FILE.format("hdim128_bf16"): "IsEvenKConst"},
        },
    ),
    "FlashAttention-3": Flash(
        "_C",
        f"{FA3}/hopper/flash_api.cpp",
        (f"{FA3}/hopper", f"{FA3}/csrc/cutlass/include"),
        "-std=c++17 -gencode arch=compute_90a,code=[sm_90a,compute_90a] -DNDEBUG"
        " -DCUTE_SM90_EXTENDED_MMA_SHAPES_ENABLED -DCUTLASS_ENABLE_GDC_FOR_SM90"
        " -DFLASHATTENTION_DISABLE_SM8x",
        {
            "prefill 1k": {FA3_FILE.format("bf16"): "Is_causal Use_cluster"},
            "prefill 4k": {FA3_FILE.format("bf16"): "Is_causal Use_cluster"},
            "window 1k in 4k": {FA3_FILE.format("bf16"): "Is_local Use_cluster"},
            "decode 1 x 8k": {
                FA3_FILE.format("bf16_split"): "",
                f"{FA3}/hopper/flash_fwd_combine.cu": "",
            },
            "decode 32 x 2k": {FA3_FILE.format("bf16_packgqa"): ""},
        },
    ),
}


def make(suffix: str, command: list[str], *also_from: str) -> str:
    """Runs a compiler in the cache, unless its product is there, and returns the product's name."""
    version = subprocess.check_output([command[0], "--version"], text=True)
    recipe = repr((command, version, also_from))
    for folder in (TORCH, HERE, BUILD):
        recipe = recipe.replace(str(folder), "")
    name = hashlib.sha256(recipe.encode()).hexdigest()[:16] + suffix
    if not (CACHE / name).exists():
        print(f"attnlab: running {command[0]} on {Path(command[-1]).name}", file=sys.stderr)
        subprocess.run([*command, "-o", f"{name}.part"], cwd=CACHE, check=True)
        (CACHE / f"{name}.part").rename(CACHE / name)
    return name


def compile_with(header: str, flash: Flash, command: str, source: str, *flags: str) -> str:
    folders = [*flash.headers, TORCH / "include", TORCH / "include/torch/csrc/api/include"]
    options = [*flags, "-c", "-w", "-include", str(HERE / header), *(f"-I{f}" for f in folders)]
    made_from = (HERE / header).read_text(), (TORCH / "version.py").read_text()
    return make(".o", [*command.split(), *options, source], *made_from)


def build(flash: Flash, point: str) -> Path:
    """The instances that are left out stay undefined, so the library must be loaded lazily."""
    cuda = Path(which("nvcc") or "").resolve().parents[1]
    host = compile_with(
        "flash_on_host.h",
        flash,
        f"g++ -std=c++20 -fPIC -DTORCH_EXTENSION_NAME={flash.module}",
        flash.api,
        *(
            f"-I{f}"
            for f in (cuda / "include", cuda / "include/cccl", sysconfig.get_path("include"))
        ),
    )
    kernels = [
        compile_with(
            "flash_one_instance.h",
            flash,
            f"{NVCC} {flash.nvcc_flags}",
            source,
            f'-DSWITCHES_ON=" {switches} "',
            "--no-compress",
            "-lineinfo",
        )
        for source, switches in flash.instances[point].items()
    ]
    libraries = "attnlab_emulator c10 c10_cuda torch_cpu torch_python"
    link = [
        "g++",
        "-shared",
        "-Wl,-z,lazy,-Bsymbolic-functions,--no-as-needed",
        f"-L{BUILD}/lib",
        f"-L{TORCH}/lib",
    ]
    return CACHE / make(
        ".so", [*link, *(f"-l{name}" for name in libraries.split()), host, *kernels]
    )
