from dataclasses import asdict, replace

import numpy as np
import pytest

import attnlab
from numpy_attention import Cache, append_paged, attend_paged


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_right_paged_kernels_pass(dtype):
    report = attnlab.check_paged(
        attend=attend_paged, append=append_paged, dtype=dtype, level="quick"
    )
    assert report.ok, report


def test_the_csr_table_is_the_dense_one():
    def attend(q, cache, spec):
        table = np.zeros_like(cache.page_table)
        for row, pages in zip(table, np.split(cache.kv_indices, cache.kv_indptr[1:-1])):
            row[: len(pages)] = pages
        full_pages = np.maximum(np.diff(cache.kv_indptr) - 1, 0)
        lengths = full_pages * cache.page_size + cache.last_page_lens
        assert np.array_equal(cache.q_offsets + np.diff(cache.q_indptr), lengths)
        return attend_paged(q, replace(cache, page_table=table, kv_lens=lengths), spec)

    report = attnlab.check_paged(attend=attend, only="caches", max_len=140)
    assert report.ok, report


def test_an_append_that_ignores_strides_is_caught():
    def append(k, v, cache):
        def as_dense(pages):
            return np.lib.stride_tricks.as_strided(
                pages, strides=np.empty(pages.shape, "f").strides
            )

        if max(cache.k.strides) >= 1 << 30:
            raise attnlab.Unsupported("too large to allocate")
        append_paged(k, v, replace(cache, k=as_dense(cache.k), v=as_dense(cache.v)))

    assert attnlab.check_paged(append=append, only="window", layout="nhd", token_pad=0, page_pad=0)
    report = attnlab.check_paged(append=append, only="caches")
    assert report.wrong > 0 and "append" in report, report


def test_an_attend_that_reads_the_last_pages_tail_is_caught():
    def attend(q, cache, spec):
        return attend_paged(q, cache, spec) + 0 * cache.v[cache.kv_indices[-1]].sum()

    assert attnlab.check_paged(attend=attend, only="window", poison="zero")
    assert not attnlab.check_paged(attend=attend, only="window", poison="nan")


class Bounded(Cache):
    def step(self, request, *tokens):
        if request not in self.tokens and len(self.tokens) == 2:
            self.make_room()
        return super().step(request, *tokens)

    def make_room(self):
        raise attnlab.CacheFull


def test_a_full_cache_may_refuse_but_not_drop_a_request():
    class Dropping(Bounded):
        def make_room(self):
            del self.tokens[next(iter(self.tokens))]

    report = attnlab.check_cache(Bounded, capacity=2, level="quick")
    assert report.ok and report.skipped == 0, report
    assert not attnlab.check_cache(Dropping, capacity=2, level="quick")


def test_one_cache_for_all_requests_is_caught():
    class Shared(Cache):
        def step(self, request, *tokens):
            return super().step(0, *tokens)

    report = attnlab.check_cache(Shared, level="quick")
    assert not report.ok and "several requests" in report, report


def test_a_missing_method_is_named():
    with pytest.raises(TypeError, match=r"no method fork\(\)"):
        attnlab.check_cache(Cache, features=["fork"])


class Own:
    def __init__(self, spec):
        options = {name: value for name, value in asdict(spec).items() if value is not None}
        self.cache = attnlab.KVCache(chunk=options.pop("max_chunk"), max_caches=3, **options)
        self.fork, self.rollback = self.cache.fork, self.cache.rollback
        self.release = self.cache.release

    def step_batch(self, batch):
        requests, *arrays = zip(*batch)
        counts = [len(q) for q in arrays[0]]
        out = self.cache.attend(*map(np.concatenate, arrays), dict(zip(requests, counts)))
        return np.split(out, np.cumsum(counts)[:-1])


def test_our_own_cache_passes():
    report = attnlab.check_cache(Own, capacity=3, features="all", strict=True, level="quick")
    assert report.ok, report


@pytest.mark.parametrize(
    "change", [{"softcap": None}, {"local_block": None}, {"scale": None}, {"sink_tokens": 0}]
)
def test_a_cache_that_ignores_an_option_is_caught(change):
    options = {"features": ["softcap", "local_block", "sink_tokens", "batch"], "max_len": 100}
    options |= {"stop_at_failure": True, "diagnose": False}
    assert attnlab.check_cache(lambda spec: Own(replace(spec, **change)), **options).wrong > 0


@pytest.mark.long
def test_a_right_cache_passes_huge_data_deep_rollbacks_and_long_lives():
    most = {"k": 0, "v": 0, "rollback": 0}
    lengths = {}

    class Watched(Own):
        def __init__(self, spec):
            super().__init__(spec)
            self.spec, self.rollback = spec, self.roll_back

        def roll_back(self, request, tokens):
            most["rollback"] = max(most["rollback"], tokens)
            self.cache.rollback(request, tokens)

        def step_batch(self, batch):
            for _, _, k, v in batch:
                most.update(k=max(most["k"], abs(k).max()), v=max(most["v"], abs(v).max()))
            window = self.spec.window
            lengths[window] = max(lengths.get(window, 0), self.spec.max_len)
            return super().step_batch(batch)

    features = ["batch", "fork", "rollback", "sink_tokens"]
    report = attnlab.check_cache(Watched, capacity=3, features=features, strict=True)
    assert report.ok and report.complete, report
    assert min(most["k"], most["v"]) > 65504 and most["rollback"] >= 70
    assert lengths[None] > 4096 and lengths[4096] > 3 * (4096 + 256)


@pytest.mark.long
def test_a_window_one_key_too_wide_is_caught_on_a_real_model():
    def too_wide(spec):
        return Own(replace(spec, window=spec.window + 1))

    options = {"model": "mistral-7b", "dtype": "bf16", "features": ["batch"], "capacity": 3}
    assert attnlab.check_cache(too_wide, **options, stop_at_failure=True, diagnose=False).wrong > 0


def test_caches_get_grouped_heads_and_another_v_dim():
    specs = []
    assert attnlab.check_cache(
        lambda spec: specs.append(spec) or Cache(spec), features=["v_dim"], level="quick"
    )
    assert any(spec.q_heads > spec.kv_heads > 1 for spec in specs)
    assert any(spec.v_dim != spec.head_dim for spec in specs)


def test_a_cache_that_leaks_its_slots_is_caught():
    class Leaky(Bounded):
        def release(self, request):
            self.tokens[object()] = self.tokens.pop(request)

    report = attnlab.check_cache(Leaky, capacity=2, level="quick")
    assert not report.ok and "refused a step within its capacity" in report, report


def test_views_of_the_cache_outlive_the_check():
    kept = []

    def append(k, v, cache):
        append_paged(k, v, cache)
        kept[:] = cache, k[-1]

    assert attnlab.check_paged(append=append, only="offsets")
    cache, key = kept
    assert np.array_equal(cache.k[divmod(cache.slots[-1], cache.page_size)], key)
