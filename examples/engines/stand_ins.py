"""Imports the kernel files of vLLM 0.36 and SGLang 1.0.1 as they are, without their engines.

Those files import a few helpers, which bring in the whole engine and look for a GPU. Stand-ins take
their place, and describe the NVIDIA card that torch.cuda reports, be it real or emulated.
"""

import enum
import functools
import importlib
import importlib.util
import logging
import math
import sys
from types import SimpleNamespace
from typing import Any

import torch


def _never(*arguments: object, **options: object) -> bool:
    return False


def _stand_in(name: str, **attributes: object) -> None:
    """Its own code does not run. If it is a package, the real modules within can be imported."""
    spec = importlib.util.find_spec(name)
    if spec is None:
        raise ModuleNotFoundError(f"{name} is missing: see tests/engines/requirements.txt")
    sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(sys.modules[name]).update(attributes)


def _capability() -> int:
    major, minor = torch.cuda.get_device_capability()
    return 10 * major + minor


def _stand_in_for_vllm() -> None:
    import triton

    platform = SimpleNamespace(
        is_cuda=lambda: True,
        is_rocm=_never,
        is_xpu=_never,
        fp8_dtype=lambda: torch.float8_e4m3fn,
        get_device_capability=lambda: divmod(_capability(), 10),
        has_device_capability=lambda least: _capability() >= least,
        is_device_capability_family=lambda family: _capability() // 10 == family // 10,
    )
    modes = "NONE FP8_PER_TENSOR INT8_PER_TOKEN_HEAD FP8_PER_TOKEN_HEAD INT4_PER_TOKEN_HEAD"
    fp8 = torch.finfo(torch.float8_e4m3fn)
    _stand_in("vllm")
    _stand_in("vllm.logger", init_logger=logging.getLogger)
    _stand_in("vllm.platforms", current_platform=platform)
    _stand_in(
        "vllm.triton_utils",
        HAS_TRITON=True,
        LOG2E=math.log2(math.e),
        LOGE2=math.log(2),
        triton=triton,
        tl=triton.language,
        use_tensor_descriptor=_never,
        tensor_descriptor_compatible=_never,
    )
    _stand_in(
        "vllm.v1.kv_cache_interface",
        KVQuantMode=enum.IntEnum("KVQuantMode", modes, start=0),
        is_quantized_kv_cache=lambda dtype: dtype.startswith("fp8"),
    )
    _stand_in("vllm.utils")
    _stand_in("vllm.utils.torch_utils", direct_register_custom_op=_never)
    _stand_in("vllm.model_executor")
    _stand_in("vllm.model_executor.layers.quantization")
    _stand_in("vllm.model_executor.layers.quantization.utils")
    _stand_in(
        "vllm.model_executor.layers.quantization.utils.quant_utils",
        FP8_DTYPE=torch.float8_e4m3fn,
        get_fp8_min_max=lambda: (fp8.min, fp8.max),
    )


def _stand_in_for_sglang() -> None:
    for package in ("", ".kernels", ".kernels.ops"):
        _stand_in(f"sglang{package}")
    for package in ("attention", "attention.dsa", "attention.dsv4", "quantization"):
        _stand_in(f"sglang.kernels.ops.{package}")
    # SGLang remembers the first card, but one process may emulate several.
    _stand_in(
        "sglang.kernels.arch",
        current_arch=lambda: importlib.import_module("sglang.kernels.arch._cuda").CudaArch(),
    )
    _stand_in(
        "sglang.srt.utils",
        is_hip=_never,
        is_gfx95_supported=_never,
        is_gfx1250_supported=_never,
        get_device_core_count=lambda index: (
            torch.cuda.get_device_properties().multi_processor_count
        ),
    )
    _stand_in("sglang.srt.utils.device", is_gfx95_supported=_never, is_gfx1250_supported=_never)


_STAND_INS = {"vllm": _stand_in_for_vllm, "sglang": _stand_in_for_sglang}


@functools.cache
def load(name: str) -> Any:
    """Some files ask about the card as they load, so call this where the kernel is called."""
    engine = name.partition(".")[0]
    if engine not in sys.modules:
        _STAND_INS[engine]()
    return importlib.import_module(name)
