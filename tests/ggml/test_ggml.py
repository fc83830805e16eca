"""The programs of examples/ggml on what scripts/test-ggml has built.

Each runs in its own process, since one process holds one ggml and one emulated card.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OLD, NEW = "0.3.35", "0.3.38"
RIGHT_ON_CUDA = ["sink_tokens", "non_causal", "local_block", "mask", "softcap", "alibi"]


def libraries(version):
    return ROOT / "build/ggml" / version / "build/lib"


def run(program, version, *arguments, **settings):
    command = [sys.executable, ROOT / "examples/ggml" / program, libraries(version), *arguments]
    variables = {f"ATTNLAB_EMULATOR_{name}": str(value) for name, value in settings.items()}
    done = subprocess.run(
        command, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=False
    )
    print(done.stdout)
    return done


def check(version, device, emulator=None, **options):
    return run("ggml_attention.py", version, device, json.dumps(options), **emulator or {})


def assert_passes(done, at_least):
    assert done.returncode == 0
    assert int(re.search(r"\((\d+) pass", done.stdout)[1]) >= at_least


def assert_finds(done, pattern):
    assert done.returncode == 1
    assert re.search(pattern, done.stdout)


def shown(version, device):
    done = run("show_faults.py", version, device)
    assert done.returncode == 0
    return dict(line.split(": ", 1) for line in done.stdout.splitlines())


def test_the_emulator_has_every_function_of_cuda_that_the_back_end_names():
    """Lazy binding would hide one that these checks happen not to call."""
    command = ["nm", "--dynamic", "--undefined-only", libraries(NEW) / "libggml-cuda.so"]
    names = re.findall(r" (_*cu\S+)", subprocess.check_output(command, text=True))
    assert "cuMemCreate@ATTNLAB_EMULATOR" in names
    assert [name for name in names if not name.endswith("@ATTNLAB_EMULATOR")] == []


def test_cpu_passes():
    assert_passes(check(NEW, "cpu", strict=True), at_least=2000)


def test_cpu_passes_on_q8_0_only_if_its_products_are_declared_coarse():
    """ggml rounds q to q8_0 too. test_quantized.py shows that this is all that differs."""
    options = {"kv_dtype": "q8_0", "dtype": "f32", "level": "quick"}
    assert_passes(check(NEW, "cpu", products="fp8", **options), at_least=50)
    assert_finds(check(NEW, "cpu", diagnose=False, **options), "wrong window-")


def test_old_cpu_passes_in_f32_without_a_softcap():
    done = check(OLD, "cpu", dtype="f32", features=["non_causal", "sink_logits"], level="quick")
    assert_passes(done, at_least=40)


def test_old_cpu_sums_in_f16():
    assert_finds(check(OLD, "cpu", features=[], only="values"), "its sums are kept in f16")


def test_old_cpu_gives_weight_to_padding_under_a_softcap():
    done = check(OLD, "cpu", dtype="f32", features=["softcap", "non_causal"], stop_at_failure=True)
    assert_finds(done, "it fails only with: a softcap; a mask that is not causal")


@pytest.mark.parametrize(
    "emulator",
    [{"ARCH": 80}, {"ARCH": 86}, {"ARCH": 89}, {"ARCH": 90}, {"MULTIPROCESSORS": 1}],
    ids=str,
)
def test_cuda_passes_without_sink_logits(emulator):
    assert_passes(check(NEW, "cuda", emulator, features=RIGHT_ON_CUDA, level="quick"), at_least=40)


def test_cuda_passes_on_unpadded_keys_with_every_feature():
    assert_passes(check(NEW, "cuda", key_multiple=1, level="quick"), at_least=40)


def test_cuda_passes_on_the_shapes_of_models_and_at_the_edges_of_tiles():
    done = check(NEW, "cuda", features=RIGHT_ON_CUDA, only="models,edges", max_len=600)
    assert_passes(done, at_least=150)


def test_cuda_reads_past_the_sink_logits():
    assert_finds(check(NEW, "cuda", level="quick"), r"out-of-bounds .* at fattn-mma-f16.cuh:1573")


def test_cuda_reads_past_the_mask():
    done = check(NEW, "cuda", features=[], only="long", stop_at_failure=True)
    assert_finds(done, r"out-of-bounds access in void flash_attn_mask_to_KV_max")


def test_the_cpu_faults_show_without_an_oracle():
    right = {
        "2048 keys": "1",
        "8192 keys": "1",
        "softcap on 64 keys": "1",
        "softcap on 32 keys": "1",
    }
    assert shown(NEW, "cpu") == right
    # The 32 keys that fill up the tile each weigh 1/e, and have no value: 1 / (1 + 1 / e).
    assert shown(OLD, "cpu") == right | {"8192 keys": "0.25", "softcap on 32 keys": "0.731"}


def test_the_cuda_faults_show_on_small_inputs():
    lines = shown(NEW, "cuda")
    assert lines["1024 queries"] == lines["sinks for 4 heads"] == "1"
    assert (lines["a weight of e^-12"], lines["a weight of e^-16"]) == ("1", "0")
    assert f"of an allocation of {1025 * 256 * 2} bytes" in lines["1025 queries"]
    assert "at offset 12 of an allocation of 12 bytes" in lines["sinks for 3 heads"]
