import os
import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import attnlab
from mlx_caches import MlxCache, MlxQuantizedCache

SCRIPT = str(Path(__file__).with_name("mlx_batch_mask.py"))
OLD_RELEASE = Path(__file__).parents[2] / "build/mlx-lm-0.31.3"
Rotating = partial(MlxCache, rotating=True)


@pytest.mark.parametrize("features", [[], ["batch"]], ids=["alone", "batched"])
@pytest.mark.parametrize("make", [MlxCache, Rotating], ids=["plain", "rotating"])
def test_their_caches_are_right(make, features):
    report = attnlab.check_cache(make, features=features)
    print(report)
    assert report.ok and report.skipped == 0, report


def test_kept_tokens_are_right_one_token_at_a_time():
    report = attnlab.check_cache(Rotating, sink_tokens=4, chunk=1, max_len=200)
    print(report)
    assert report.ok, report


def test_kept_tokens_are_lost_in_a_chunk():
    report = attnlab.check_cache(Rotating, sink_tokens=4)
    print(report)
    assert report.wrong > 0

    def keys_of_the_last_query(chunks):
        shapes = {"q_heads": 1, "kv_heads": 1, "head_dim": 8, "v_dim": 8, "dtype": "f32"}
        spec = attnlab.CacheSpec(window=1, sink_tokens=4, scale=1, max_len=6, max_chunk=6, **shapes)
        cache = Rotating(spec)
        for one_hot in np.split(np.eye(6, 8, dtype=np.float32)[:, None], chunks):
            out = cache.step(0, 0 * one_hot, one_hot, one_hot)
        return np.flatnonzero(out[-1]).tolist()

    assert keys_of_the_last_query(chunks=6) == [0, 1, 2, 3, 5]
    assert keys_of_the_last_query(chunks=2) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("kv_dtype", "dtype", "features"),
    [("mlx8", "f32", []), ("mlx8", "f32", ["batch"]), ("mlx4", "bf16", ["batch"])],
)
def test_their_quantised_cache_is_right(kv_dtype, dtype, features):
    options = {"kv_dtype": kv_dtype, "dtype": dtype, "features": features, "level": "quick"}
    report = attnlab.check_cache(MlxQuantizedCache, **options)
    assert report.ok and report.complete, report


def test_a_batch_has_its_masks_on_the_right_axis(capsys):
    runpy.run_path(SCRIPT)
    assert capsys.readouterr().out.strip() == str([[1.0] * 4, [0.5] * 4])


def test_release_0_31_3_fails_in_a_batch_of_grouped_heads_and_only_there():
    """In a new process, since one process holds one release."""
    assert OLD_RELEASE.is_dir(), "`.ci/run libraries` installs it"
    program = f"""
import runpy
runpy.run_path({SCRIPT!r})
import attnlab, mlx_caches
for options in ({{}}, dict(features="batch", q_heads=2, kv_heads=2), dict(features="batch")):
    options |= dict(kv_dtype="mlx8", level="quick", max_len=100)
    report = attnlab.check_cache(mlx_caches.MlxQuantizedCache, **options)
    print(report.ok)
print(report)
"""
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(OLD_RELEASE), *sys.path])}
    output = subprocess.check_output([sys.executable, "-c", program], env=variables, text=True)
    without_attnlab, *verdicts = output.splitlines()[:4]
    assert without_attnlab == str([[1.0, 1.0, 0.5, 0.5]] * 2)
    assert verdicts == ["True", "True", "False"], output
    assert "it fails only with: a batch" in output, output
