from functools import partial

import numpy as np
import pytest

import attnlab
from mlx_caches import MlxCache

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
