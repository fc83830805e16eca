import numpy as np
import pytest

import attnlab

SHAPES = {"q_heads": 2, "kv_heads": 1, "head_dim": 8, "page_size": 4}


def tokens(request, span):
    data = np.random.default_rng(request).standard_normal((64, 4, 8), np.float32)[span]
    return data[:, :2], data[:, 2:3], data[:, 3:]


@pytest.mark.parametrize("policy", ["single", "batch", "inflight"])
def test_each_request_gets_what_it_gets_alone(policy):
    windows = [None, 5]
    layers = [{"window": window} for window in windows]
    cache = attnlab.KVCache(layers=layers, max_len=64, pages=12, chunk=6, **SHAPES)
    scheduler = attnlab.Scheduler(cache, policy=policy, batch_timeout=0, token_budget=10)
    for request, prompt in enumerate([20, 3, 500, 11]):
        scheduler.submit(request, prompt, 16)

    while step := scheduler.next():
        inputs = [tokens(*each) for each in step.positions.items()]
        for layer, window in enumerate(windows):
            out = cache.attend(*map(np.concatenate, zip(*inputs)), step.requests, layer)
            for request, span in step.positions.items():
                q, k, v = tokens(request, range(span.stop))
                attnlab.assert_close(out[: len(span)], q[span], k, v, window=window)
                out = out[len(span) :]
        scheduler.complete(request for request in step.yielding if request == 1)

    assert scheduler.done
    results = scheduler.take_results()
    assert [each.generated_tokens for each in results] == [16, 1, 0, 16]
    assert [each.refusal is not None for each in results] == [False, False, True, False]


def test_equal_prefix_ids_share_keys():
    cache = attnlab.KVCache(max_len=64, **SHAPES)
    scheduler = attnlab.Scheduler(cache, policy="single")
    scheduler.submit(0, 12, 1, prefix_ids=range(12))
    scheduler.submit(1, 12, 1, prefix_ids=[*range(9), 70, 71, 72])
    while step := scheduler.next():
        cache.attend(*tokens(0, *step.positions.values()), step.requests)
        scheduler.complete()
    assert [each.reused_tokens for each in scheduler.take_results()] == [0, 9]


def test_a_refused_step_changes_nothing():
    cache = attnlab.KVCache(max_len=8, max_caches=2, **SHAPES)
    cache.attend(*tokens(0, range(4)), {0: 4})
    for requests in ({0: 1, 1: 1, 2: 1}, {0: 1, 1: 40}):
        with pytest.raises(attnlab.CacheFull):
            cache.attend(*tokens(0, range(sum(requests.values()))), requests)
    cache.attend(*tokens(0, range(2)), {0: 1, 9: 1})
    assert [cache.length(request) for request in (0, 1, 9)] == [5, 0, 1]


def test_misuse_is_named():
    cache = attnlab.KVCache(layers=2, max_len=8, **SHAPES)
    inputs = tokens(0, range(3))
    with pytest.raises(ValueError, match=r"q is f32 \[3, 2, 8\], expected f32 \[2, 2, 8\]"):
        cache.attend(*inputs, {0: 2})
    with pytest.raises(ValueError, match="layer before"):
        cache.attend(*inputs, {0: 3}, layer=1)
    cache.attend(*inputs, {0: 3})
    with pytest.raises(ValueError, match="middle of a step"):
        cache.fork(0, 1)
    with pytest.raises(ValueError, match="policy"):
        attnlab.Scheduler(cache, policy="fifo")


def test_local_blocks_can_be_prefilled_whole_and_rolled_back():
    cache = attnlab.KVCache(max_len=64, max_caches=1, local_block=8, chunk=4, **SHAPES)
    cache.attend(*tokens(0, range(48)), {0: 48})
    cache.rollback(0, 9)
    expected, _ = attnlab.attention(*tokens(0, range(40)), local_block=8)
    np.testing.assert_allclose(cache.attend(*tokens(0, [39]), {0: 1}), expected[39:], atol=1e-5)


def test_earlier_local_blocks_are_freed_when_pages_run_out():
    cache = attnlab.KVCache(max_len=64, pages=3, local_block=8, **SHAPES)
    expected, _ = attnlab.attention(*tokens(0, range(64)), local_block=8)
    outs = [cache.attend(*tokens(0, [position]), {0: 1}) for position in range(64)]
    np.testing.assert_allclose(np.concatenate(outs), expected, atol=1e-5)
