"""check_paged on caches whose dim is split around the tokens."""

import numpy as np
import pytest

import attnlab
from numpy_attention import attend

SPLITS = {"k_split": 8, "v_split": 1}
QUICK = {"level": "quick", "diagnose": False, "head_dims": [8, 24, 64]}


def write(pages, new, cache):
    page, offset = np.divmod(cache.slots, cache.page_size)
    if pages.ndim == 4:
        pages[page, offset] = new
    else:
        pages[page, :, :, offset] = new.reshape(*new.shape[:2], -1, pages.shape[4])


def read(pages, page, offset):
    if pages.ndim == 4:
        return pages[page, offset]
    return pages[page, :, :, offset].reshape(len(page), pages.shape[1], -1)


def append_split(k, v, cache):
    write(cache.k, k, cache)
    write(cache.v, v, cache)


def attend_split(q, cache, spec):
    outs = []
    for request, queries in enumerate(np.split(q, cache.q_indptr[1:-1])):
        entries, offsets = np.divmod(np.arange(cache.kv_lens[request]), cache.page_size)
        places = cache.page_table[request, entries], offsets
        if len(queries) > 0:
            outs.append(attend(queries, read(cache.k, *places), read(cache.v, *places), spec))
    return np.concatenate(outs)


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize(
    "functions",
    [
        {"attend": attend_split},
        {"append": append_split},
        {"attend": attend_split, "append": append_split},
    ],
    ids="+".join,
)
def test_right_kernels_pass_alone_and_together(functions, dtype):
    report = attnlab.check_paged(**functions, **SPLITS, **QUICK, dtype=dtype)
    assert report.ok and report.complete, report


@pytest.mark.parametrize("splits", [{"k_split": 4}, {"v_split": 2}])
def test_either_may_be_split_alone_and_v_may_have_its_own_dim(splits):
    report = attnlab.check_paged(
        attend=attend_split, append=append_split, **splits, level="quick", features="v_dim"
    )
    assert report.ok and report.complete, report


def test_pages_are_dense_and_their_stride_varies():
    gaps = set()

    def append(k, v, cache):
        heads, dim, size = k.shape[1], k.shape[2], cache.page_size
        assert cache.k.shape[1:] == (heads, dim // 8, size, 8)
        assert cache.v.shape[1:] == (heads, v.shape[2], size, 1)
        assert cache.k[0].flags.c_contiguous and cache.v[0].flags.c_contiguous
        gaps.add(cache.k.strides[0] - cache.k[0].nbytes)
        append_split(k, v, cache)

    report = attnlab.check_paged(append=append, **SPLITS, only="caches,offsets", head_dims=[16])
    assert report.ok and report.skipped == 0, report
    assert 0 in gaps and max(gaps) > 1 << 20


def as_unsplit(pages):
    return pages.reshape(*pages.shape[:2], pages.shape[3], -1).swapaxes(1, 2)


def test_kernels_that_ignore_the_split_are_caught():
    def append(k, v, cache):
        write(cache.k, k, cache)
        write(as_unsplit(cache.v), v, cache)

    def attend(q, cache, spec):
        unsplit = vars(cache) | {"k": as_unsplit(cache.k)}
        return attend_split(q, attnlab.PagedCache(**unsplit), spec)

    report = attnlab.check_paged(append=append, **SPLITS, **QUICK)
    assert report.wrong > 0 and "append did not put value" in report.json, report
    assert attnlab.check_paged(attend=attend, **SPLITS, **QUICK).wrong > 0


def write_the_next_slot(cache):
    page, offset = divmod(cache.slots[-1] + 1, cache.page_size)
    if offset > 0:
        cache.v[page, -1, -1, offset] = 3


def write_another_page(cache):
    for page in np.setdiff1d(np.arange(len(cache.k)), cache.page_table)[:1]:
        cache.k[page, 0, 0, 0, 0] = 3


def write_between_pages(cache):
    if len(cache.k) > 1:
        np.lib.stride_tricks.as_strided(cache.k, (cache.k[0].size + 1,), cache.k.strides[4:])[
            -1
        ] = 3


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("stray", [write_the_next_slot, write_another_page, write_between_pages])
def test_writes_out_of_place_are_seen(stray, dtype):
    def append(k, v, cache):
        append_split(k, v, cache)
        stray(cache)

    def attend(q, cache, spec):
        out = attend_split(q, cache, spec)
        if len(cache.slots) > 0:
            stray(cache)
        return out

    options = SPLITS | QUICK | {"dtype": dtype, "layout": "hnd", "page_pad": 8}
    for functions in ({"append": append}, {"attend": attend}):
        report = attnlab.check_paged(**functions, **options, stop_at_failure=True)
        assert report.wrong > 0 and "raised" not in report and "changed" in report, report


def test_what_cannot_be_split_is_a_gap():
    report = attnlab.check_paged(append=append_split, k_split=16, **QUICK)
    assert report.ok and "k_split=16 does not divide" in report.gaps["head_dim"], report
    report = attnlab.check_paged(append=append_split, **SPLITS, token_pad=8, **QUICK)
    assert not report.complete and "k_split needs dense pages" in report, report


@pytest.mark.parametrize("value", [0, -8, 1.5, "8", [8], True])
def test_a_split_is_a_positive_integer(value):
    with pytest.raises(ValueError, match="v_split"):
        attnlab.check_paged(append=append_split, v_split=value)
