"""Latent caches, lists, extra keys, trees and spans, from Python."""

import functools
import re

import listing_kernels as kernels
import numpy as np
import pytest

import attnlab

QUICK = {"level": "quick", "progress": False}
SPARSE_MLA = {"latent": True, "top_k": 140, "index_block": 1, "list_heads": "one", "kv_heads": 1}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize(
    "features", ["latent,indices", "extra_keys,latent", "tree,alibi,sink_tokens", "spans,indices"]
)
def test_a_kernel_written_from_the_manual_passes(features):
    report = attnlab.check(kernels.attend, features=features, **QUICK)
    assert report.ok and report.complete, report


@pytest.mark.long
def test_it_passes_the_standard_level_with_every_term():
    features = "latent,indices,extra_keys,tree,spans,alibi,sink_tokens"
    report = attnlab.check(kernels.attend, features=features, max_len=3100, progress=False)
    assert report.ok, report


def test_all_gives_none_of_them():
    def attend(q, k, v, spec):
        later = (spec.indices, spec.parents, spec.spans, spec.extra_keys, spec.kv_dtype)
        assert not spec.latent and all(each is None for each in later)
        return attnlab.attention(q, k, v, spec)

    assert attnlab.check(attend, features="all", **QUICK).ok


@pytest.mark.parametrize(
    ("fault", "features", "words"),
    [
        ("last_channels", "latent", "V is read from the last v_dim channels"),
        ("no_rotary_part", "latent", "leaves out the rest of K"),
        ("adds_key_1", "indices", r"key 1 was read, but is not on the list of query \d"),
        ("drops_last_entry", "indices", r"key \d+ was not read, but is on the list"),
        ("lists_alone", "indices", "another rule hides it"),
        ("first_list", "indices", "every head takes the first of the lists"),
        ("stops_at_padding", "indices", "the lists end at their first -1"),
        ("clamps_padding", "indices", r"padding \(-1\) in a list"),
        ("nan_from_first_tile", "indices", "padding at the start of a list"),
        ("no_extra_keys", "extra_keys", "the extra keys are left out"),
        ("row_for_depth", "tree", "its row, not its depth"),
        ("span_end", "spans", "a span takes in the key at its end"),
        ("stops_at_empty_span", "spans", "after an empty one"),
        ("span_wins", "spans", "fails only with: spans; a window"),
    ],
)
def test_a_fault_is_found_and_named(fault, features, words):
    report = attnlab.check(
        functools.partial(kernels.attend, fault=fault), features=features, **QUICK
    )
    assert re.search(words, str(report)) and report.wrong, report


def test_an_empty_list_meets_extra_keys():
    attend = functools.partial(kernels.attend, fault="returns_on_empty_list")
    assert attnlab.check(attend, top_k=3, extra_ratio=4, diagnose=False, **QUICK).wrong


def test_an_axis_of_lists_needs_their_feature():
    with pytest.raises(ValueError, match="index_block has no effect without the feature indices"):
        attnlab.check(kernels.attend, index_block=4, **QUICK)


def test_the_standard_level_has_lists_of_2048_entries():
    attend = functools.partial(kernels.attend, fault="first_1024")
    report = attnlab.check(attend, features="indices", only="lists", progress=False)
    assert "only the first 1024 entries" in str(report), report


@pytest.mark.parametrize("extra", [{}, {"extra_ratio": 4}])
def test_physical_slots_are_all_that_a_kernel_needs(extra):
    report = attnlab.check_paged(attend=kernels.attend_slots, **SPARSE_MLA, **extra, **QUICK)
    assert report.ok, report


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("reads_padding", r"padding \(-1\) in a list"),
        ("flat_slots", "a padded page stride|the layered layout|the custom layout"),
        ("pages_of_one", ""),
        ("q_of_128_heads", ""),
        ("dim_576", ""),
    ],
)
def test_shipped_faults_of_paged_kernels(fault, words):
    attend = functools.partial(kernels.attend_slots, fault=fault)
    report = attnlab.check_paged(
        attend=attend, head_dims=[576, 512], v_dim=512, **SPARSE_MLA, **QUICK
    )
    assert re.search(words, str(report)) and report.wrong, report


def test_a_result_is_judged_by_depth_under_a_window():
    q, k, v = normal(6, 2, 32), normal(20, 1, 32, seed=1), normal(20, 1, 32, seed=2)
    spec = attnlab.Spec(window=4, parents=np.array([-1, 0, 0, 1, 2, 2]), q_offset=14, scale=0.2)
    attnlab.assert_close(kernels.attend(q, k, v, spec)[0], q, k, v, spec)
    with pytest.raises(AssertionError, match="its row, not its depth"):
        attnlab.assert_close(kernels.attend(q, k, v, spec, "row_for_depth")[0], q, k, v, spec)


@pytest.mark.parametrize(
    ("read", "words"),
    [([3, 9, 30, 17], "key 17 was read, but is not"), ([3, 30], "key 9 was not read, but is")],
)
def test_a_result_on_any_data_names_its_key(read, words):
    q, k, v = normal(1, 2, 32), normal(40, 1, 32, seed=1), normal(40, 1, 32, seed=2)
    out, _ = attnlab.attention(q, k, v, indices=[read])
    with pytest.raises(AssertionError, match=words):
        attnlab.assert_close(out.astype(np.float32), q, k, v, indices=[[30, -1, 9, 3]])


@pytest.mark.parametrize("kernel", ["reference", "cpu"])
def test_parents_may_come_after_their_children(kernel):
    q, k, v = normal(4, 2, 16), normal(9, 1, 16, seed=1), normal(9, 1, 16, seed=2)
    spec = attnlab.Spec(window=3, parents=np.array([2, 3, 3, -1]), q_offset=5, scale=0.25)
    out, _ = attnlab.attention(q, k, v, spec, kernel=kernel, chunk=2)
    np.testing.assert_allclose(out, kernels.attend(q, k, v, spec)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"indices": [[0, 9], [1, 2]]}, r"indices\[0, 0\] holds 9, which is out of range"),
        ({"indices": [[0, 1], [-2, 2]]}, "holds -2, which is out of range"),
        ({"indices": [[0, 1], [2**40, 2]]}, "out of range"),
        ({"indices": [[0, 3], [2, 2]], "index_block": 3}, "has 3 blocks of keys"),
        ({"indices": [[0, 1], [2, 2]]}, r"indices\[1, 0\] holds 2 twice"),
        ({"indices": [[0.5, 1], [2, 3]]}, "expected int32 or int64"),
        ({"indices": [[0, 1]]}, "indices has shape"),
        ({"index_block": 4}, "index_block needs indices"),
        ({"parents": [1, 0]}, "has a cycle"),
        ({"parents": [-1, 1]}, "has a cycle"),
        ({"parents": [-1, 2]}, r"parents\[1\] is 2, which is out of range"),
        ({"parents": [-1]}, "1 entries for 2 queries"),
        ({"parents": [-1, 0], "q_offset": 8}, "a key for each draft"),
        ({"spans": [[1, 4], [3, 6]]}, "overlap at key 3"),
        ({"spans": [[4, 10]]}, "out of range"),
        ({"spans": [[1, 4]], "causal": False}, "need a causal mask"),
        ({"latent": True}, "not the first 16 channels"),
        ({"extra_indices": [[0], [0]]}, "'extra_keys' is missing"),
        ({"kv_dtype": "q8_0"}, "groups of 32 channels, which do not divide a dim of 16"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        attnlab.attention(normal(2, 2, 16), normal(9, 1, 16), normal(9, 1, 16, seed=1), **options)


class Served:
    """A request in two layers, one of them with a window, beside a list of its keys."""

    def __init__(self, **options):
        shape = {"q_heads": 4, "kv_heads": 1, "head_dim": 64, "v_dim": 32, "page_size": 4}
        self.options = {"latent": True, "v_dim": 32} | options
        self.layers = [{"window": 5}, {}]
        self.cache = attnlab.KVCache(max_len=64, layers=self.layers, **shape | self.options)
        self.k, self.seed = normal(0, 1, 64), 0

    def step(self, tokens, **terms):
        self.seed += 2
        q, k = normal(tokens, 4, 64, seed=self.seed), normal(tokens, 1, 64, seed=self.seed + 1)
        outs = [self.cache.attend(q, k, None, {7: tokens}, layer, **terms) for layer in (0, 1)]
        self.k = np.concatenate([self.k, k])
        for out, layer in zip(outs, self.layers, strict=True):
            attnlab.assert_close(out, q, self.k, **self.options, **layer, **terms)


@pytest.mark.parametrize("options", [{}, {"kv_dtype": "mlx4"}])
@pytest.mark.parametrize("path", [[], [1], [0, 3, 8], [1, 4, 2]])
def test_a_cache_keeps_one_path_of_a_tree(options, path):
    served = Served(**options)
    served.step(13)
    served.step(9, parents=[-1, -1, 4, 0, 1, 1, 3, 5, 3])
    served.cache.accept(7, path)
    served.k = served.k[[*range(13), *(13 + draft for draft in path)]]
    assert served.cache.length(7) == 13 + len(path)
    served.step(2)
    served.step(1, indices=[[12, -1, 0, 14]])


def test_a_tree_must_be_settled_by_a_real_path():
    served = Served()
    served.step(3, parents=[-1, 0, 0])
    for misuse in (lambda: served.step(1), lambda: served.cache.fork(7, 8)):
        with pytest.raises(ValueError, match="accept a path of it first"):
            misuse()
    with pytest.raises(ValueError, match="the parent of draft 2 is 0, not 1"):
        served.cache.accept(7, [0, 1, 2])
    served.cache.accept(7, [0, 2])
    with pytest.raises(ValueError, match="was not a tree"):
        served.cache.accept(7, [0])


@pytest.mark.parametrize("features", [[], ["latent", "indices"]])
def test_a_model_comes_in_the_form_that_the_code_declares(features):
    seen = set()

    def record(q, k, v, spec):
        seen.add((k.shape[1:], spec.latent, spec.indices is not None, spec.index_block))
        return kernels.attend(q, k, v, spec)

    options = {"model": "deepseek-v3.2", "level": "quick", "only": "window", "max_len": 4}
    assert attnlab.check(record, features=features, **options).ok
    assert seen == {((1, 576), True, True, 1) if features else ((128, 192), False, False, 1)}


def test_a_function_is_swept_with_the_terms_that_are_given():
    shape = {"q_heads": 2, "kv_heads": 1, "head_dim": 16, "v_dim": 8, "dtype": "f32"}
    terms = {"latent": True, "top_k": 5, "extra_ratio": 4}
    rows = attnlab.sweep(kernels.attend, context=30, decode=2, batch=2, repeats=1, **shape, **terms)
    assert (rows[0]["phase"], rows[0]["status"], rows[0]["top_k"]) == ("decode", "ok", "5")
