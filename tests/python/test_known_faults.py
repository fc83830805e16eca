"""The default suite finds known faults unaided, several of them from released kernels.

Each model is right but for its one fault. It refuses cases in which that fault cannot show, which
saves time, and cannot help the suite to find it.
"""

from functools import partial

import faulty_caches as caches
import faulty_functions as functions
import pytest

import attnlab


def row(check, role, model, *features, dtype="f32", level="standard"):
    """`level` is the lowest that finds it."""
    run = partial(check, **{role: model}, dtype=dtype, features=features, level=level)
    return pytest.param(run, id=model.__name__)


# Functions claim bf16 where they can, because its wide bound hides the most.
function = partial(row, attnlab.check, "fn", dtype="bf16")
attend = partial(row, attnlab.check_paged, "attend")
append = partial(row, attnlab.check_paged, "append")
stateful = partial(row, attnlab.check_cache, "make")

FAULTS = [
    function(functions.adds_a_finite_mask, level="quick"),
    function(functions.takes_a_score_of_0_for_hidden, level="quick"),
    function(functions.reuses_the_first_block_of_q, level="quick"),
    function(functions.interleaves_heads_from_4096_keys),
    function(functions.gives_zeros_for_groups_of_8, level="quick"),
    function(functions.lets_tiles_of_heads_straddle_groups),
    function(functions.lets_tiles_of_heads_straddle_groups_in_decode),
    function(functions.ignores_channels_past_256, level="quick"),
    function(functions.drops_softcap_past_2048_keys, "softcap"),
    function(functions.counts_splits_as_if_causal, "non_causal"),
    function(functions.leaves_padding_unmasked_under_softcap, "softcap", "non_causal"),
    function(functions.softcaps_masked_padding, "softcap", "non_causal", dtype="f32"),
    function(functions.measures_alibi_from_the_chunk, "alibi", "sink_logits", level="quick"),
    function(functions.drops_the_window_under_alibi, "alibi", level="quick"),
    function(functions.takes_the_maximum_before_the_mask, level="quick"),
    function(functions.drops_small_weights, level="quick"),
    function(functions.casts_bf16_through_f16, level="quick"),
    function(functions.clamps_scores_under_alibi, "alibi", dtype="bf16"),
    function(functions.starts_the_maximum_at_0_with_sink_logits, "sink_logits"),
    function(functions.leaves_the_sink_out_of_the_maximum, "sink_logits"),
    function(functions.sums_values_in_f16, dtype="f16"),
    function(
        functions.takes_transposed_views_as_dense, "strided_inputs", dtype="f32", level="quick"
    ),
    function(
        functions.takes_slices_of_fused_qkv_as_dense, "strided_inputs", dtype="f32", level="quick"
    ),
    function(
        functions.trusts_the_stride_of_a_single_head, "strided_inputs", dtype="f32", level="quick"
    ),
    function(functions.scales_q_in_place, dtype="f32", level="quick"),
    attend(caches.wraps_past_128_requests),
    attend(caches.keeps_15_bits_of_page_ids, level="quick"),
    attend(caches.fails_to_launch_past_65535_requests),
    attend(caches.shares_a_count_of_pages),
    attend(caches.shares_a_count_of_tiles),
    attend(caches.shares_a_count_of_splits),
    attend(caches.never_resets_its_split_counter),
    attend(caches.zeroes_the_page_table, level="quick"),
    attend(caches.takes_a_strided_q_as_dense, "strided_inputs", level="quick"),
    append(caches.takes_new_tokens_as_dense, "strided_inputs", level="quick"),
    append(caches.writes_padding_to_the_last_slot, "padded_steps", level="quick"),
    append(caches.writes_v_with_the_strides_of_k, level="quick"),
    stateful(caches.KeepsTheCallersBuffers, level="quick"),
    stateful(caches.CountsOnlySevenHolders, "fork"),
]


def require_found(run, level):
    report = run(level=level, stop_at_failure=True, diagnose=False)
    assert report.wrong > 0, report
    # An exception also counts as wrong, but would be a slip in the model and not its fault.
    assert not any("it raised" in result["message"] for result in report.results), report


@pytest.mark.long
@pytest.mark.parametrize("run", FAULTS)
def test_the_default_suite_finds(run):
    require_found(run, "standard")


@pytest.mark.parametrize(
    "run", [each for each in FAULTS if each.values[0].keywords["level"] == "quick"]
)
def test_the_quick_suite_finds(run):
    require_found(run, "quick")
