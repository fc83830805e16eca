"""How fast the emulator checks the Triton example: against Triton's interpreter, and on more cores.

PYTHONPATH=build/python build/libraries/bin/python scripts/bench_emulator.py
"""

import os
import statistics
import subprocess
import sys
from pathlib import Path

ROUNDS = 3
CHECK = "assert example.check(level='quick', dtype='f16', progress=False).ok"
PREFILL = """
rows = attnlab.sweep(attend=example.attend, framework='torch', device='emulator', dtype='f16',
                     q_heads=8, kv_heads=2, head_dim=128, prompt=4096, chunk=4096, decode=0)
assert rows[0]['status'] == 'ok'
"""
ONE_CORE = {"ATTNLAB_EMULATOR_THREADS": "1"}
SIDES = {
    "quick suite, interpreter": (CHECK, {"TRITON_INTERPRET": "1"}),
    "quick suite, emulator, compiling": (CHECK, ONE_CORE | {"TRITON_ALWAYS_COMPILE": "1"}),
    "quick suite, emulator": (CHECK, ONE_CORE),
    "prefill, one core": (PREFILL, ONE_CORE),
    "prefill, two cores": (PREFILL, {"ATTNLAB_EMULATOR_THREADS": "2"}),
}


def seconds_of(code: str, settings: dict[str, str]) -> float:
    """In a process of its own, less its imports."""
    program = f"""
import time, attnlab, triton_attention as example
began = time.perf_counter()
{code}
print(time.perf_counter() - began)"""
    examples = str(Path(__file__).parent.parent / "examples/python")
    paths = os.pathsep.join([examples, os.environ.get("PYTHONPATH", "")])
    environment = os.environ | settings | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-W", "ignore", "-c", program]
    return float(subprocess.check_output(command, env=environment))


def main() -> None:
    seconds_of(PREFILL, {})  # compiles it
    times: dict[str, list[float]] = {name: [] for name in SIDES}
    for _ in range(ROUNDS):
        for name, side in SIDES.items():
            times[name].append(seconds_of(*side))
    for name, seconds in times.items():
        first = next(each for each in times if each.split(",")[0] == name.split(",")[0])
        ratio = statistics.median(a / b for a, b in zip(times[first], seconds, strict=True))
        print(f"{name:<34}{statistics.median(seconds):7.1f} s{ratio:7.2f} times as fast")


if __name__ == "__main__":
    main()
