// The rows of the table of terms. terms.h explains the fields, and docs/semantics.md the terms.
#include <bit>
#include <cmath>
#include <limits>

#include "core/attention/key_choices.h"
#include "core/attention/terms.h"

namespace attnlab {
namespace {

constexpr double above_zero = std::numeric_limits<float>::min();

double fraction(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

/// Press et al.: a geometric series, and for the heads past a power of two the odd terms of the
/// series for twice as many.
double usual_slope(int64_t head, int64_t heads) {
  const auto whole = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(heads)));
  return std::exp2(-8 * (head < whole ? fraction(head + 1, whole)
                                      : fraction(2 * (head - whole) + 1, 2 * whole)));
}

double steep_slope(int64_t head, int64_t heads, double /*lse*/) {
  return 0.75 * std::exp2(-1 - 8 * fraction(head, heads));
}

double usual_sink_logit(int64_t head, int64_t /*heads*/) {
  return static_cast<double>(head % 7 - 1);
}

/// Weighs about as much as all the keys together. It is a bf16 value, and a whole number of
/// eighths, so every dtype holds it: eager attention keeps its sink logits in the dtype.
double heavy_sink_logit(int64_t head, int64_t heads, double lse) {
  return rounded(DType::bf16, std::round(8 * (lse + 1 - 4 * fraction(head, heads))) / 8);
}

template <auto pointer>
constexpr QueryTerm::Buffer buffer_at{
    [](attnlab_buffers& buffers, const void* rows) {
      buffers.*pointer = static_cast<std::remove_reference_t<decltype(buffers.*pointer)>>(rows);
    },
    [](const attnlab_buffers& buffers) {
      return reinterpret_cast<const std::byte*>(buffers.*pointer);
    }};

}  // namespace

const std::vector<ScalarTerm>& scalar_terms() {
  static const std::vector<ScalarTerm> rows{
      {.term = {"causal", "a mask that is not causal", ATTNLAB_NON_CAUSAL, "non_causal"},
       .help = "Hide keys after the query",
       .field = &Spec::causal,
       .examples = {"false"}},
      {.term = {"prefix", "a prefix", ATTNLAB_PREFIX},
       .help = "Leading tokens that see each other both ways",
       .field = &Spec::prefix,
       .least = 0,
       .examples = {"70", "3", "600"}},
      // It needs no examples: the suite has classes of windows.
      {.term = {"window", "a window", ATTNLAB_WINDOW},
       .help = "Keys in the sliding window, the query's own included",
       .field = &Spec::window,
       .least = 1,
       .advice = ": it counts the query's own token, and 'none' turns it off"},
      {.term = {"sink_tokens", "sink tokens", ATTNLAB_SINK_TOKENS},
       .help = "Leading keys that never leave the window",
       .field = &Spec::sink_tokens,
       .least = 0,
       .only_with = ATTNLAB_WINDOW,
       .examples = {"4", "1", "17", "128"},
       .needs = {"window", "17"}},
      {.term = {"lookahead", "a lookahead", ATTNLAB_LOOKAHEAD},
       .help = "Keys visible after the query; needs --no-causal",
       .field = &Spec::lookahead,
       .least = 0,
       .examples = {"5", "0", "16", "128"},
       .needs = {"causal", "false"}},
      {.term = {"local_block", "local blocks", ATTNLAB_LOCAL_BLOCK},
       .help = "Queries see only their own block of this size",
       .field = &Spec::local_block,
       .least = 1,
       .examples = {"48", "4", "8192", "256"}},
      {.term = {"scale", "a scale other than 1/sqrt(head_dim)"},
       .help = "Factor on q.k; none means 1/sqrt(head_dim)",
       .field = &Spec::scale,
       .examples = {"0.3", "1", "0.02"}},
      {.term = {"softcap", "a softcap", ATTNLAB_SOFTCAP},
       .help = "Scores become softcap * tanh(score / softcap)",
       .field = &Spec::softcap,
       .least = above_zero,
       .examples = {"8", "50", "1", "30"}},
      {.term = {"kv_dtype", "a cache of another dtype", ATTNLAB_KV_DTYPE},
       .help = "The cache's dtype or format, such as fp8 or q8_0; by default q's",
       .field = &Layer::kv_dtype,
       .examples = {"fp8"}},
      {.term = {"k_scale", "a k_scale", ATTNLAB_KV_DTYPE, "kv_dtype"},
       .help = "A key is the stored value times this",
       .field = &Layer::k_scale,
       .least = above_zero,
       .examples = {"0.25"},
       .needs = {"kv_dtype", "fp8"}},
      {.term = {"v_scale", "a v_scale", ATTNLAB_KV_DTYPE, "kv_dtype"},
       .help = "A value is the stored value times this",
       .field = &Layer::v_scale,
       .least = above_zero,
       .examples = {"0.5"},
       .needs = {"kv_dtype", "fp8"}},
      {.term = {"latent", "a latent cache", ATTNLAB_LATENT},
       .help = "V is the first v_dim channels of K",
       .field = &Layer::latent,
       .examples = {"true"}},
      {.term = {"top_k", "lists of keys", ATTNLAB_INDICES, "indices"},
       .help = "Give each query a seeded list of this many entries",
       .field = &Drawn::top_k,
       .least = 1,
       .examples = {"140", "16", "2048", "3"}},
      {.term = {"index_block", "entries that name blocks of keys", ATTNLAB_INDICES, "indices"},
       .help = "Keys that each entry of a list names",
       .field = &Layer::index_block,
       .least = 1,
       .only_with = ATTNLAB_INDICES,
       .examples = {"4", "128", "16"},
       .needs = {"top_k", "16"}},
      {.term = {"list_heads", "lists that differ by head", ATTNLAB_INDICES, "indices"},
       .help = "A query's seeded lists: one, or one for each kv or q head",
       .field = &Drawn::list_heads,
       .only_with = ATTNLAB_INDICES,
       .examples = {"kv", "q"},
       .needs = {"top_k", "16"}},
      {.term = {"extra_ratio", "extra keys", ATTNLAB_EXTRA_KEYS, "extra_keys"},
       .help = "Add seeded extra keys, one for each so many tokens",
       .field = &Drawn::extra_ratio,
       .least = 1,
       .examples = {"4", "1", "128"}},
      {.term = {"extra_top_k", "lists that leave out extra keys", ATTNLAB_EXTRA_KEYS, "extra_keys"},
       .help = "Entries in a query's list of extra keys; by default all",
       .field = &Drawn::extra_top_k,
       .least = 1,
       .only_with = ATTNLAB_EXTRA_KEYS,
       .examples = {"140", "512", "3"},
       .needs = {"extra_ratio", "4"}},
      {.term = {"tree", "a tree of drafts", ATTNLAB_TREE},
       .help = "The prompt is a tree of drafts, each with this many children",
       .field = &Drawn::tree,
       .least = 1,
       .examples = {"2", "8"}},
      {.term = {"span", "spans", ATTNLAB_SPANS, "spans"},
       .help = "Text and two-way spans of this many tokens take turns",
       .field = &Drawn::span,
       .least = 1,
       .examples = {"20", "3", "280"}},
  };
  return rows;
}

const std::vector<HeadTerm>& head_terms() {
  static const std::vector<HeadTerm> rows{
      {.term = {"alibi_slopes", "ALiBi", ATTNLAB_ALIBI, "alibi"},
       .help = "Add ALiBi with the usual slopes",
       .field = &Layer::alibi_slopes,
       .buffer = &attnlab_buffers::alibi_slopes,
       .usual = usual_slope,
       .strong = steep_slope,
       .usual_is_standard = true,
       .adds_to_scores = true},
      {.term = {"sink_logits", "sink logits", ATTNLAB_SINK_LOGITS},
       .help = "Give each head a sink logit",
       .field = &Layer::sink_logits,
       .buffer = &attnlab_buffers::sink_logits,
       .allows_minus_infinity = true,
       .usual = usual_sink_logit,
       .strong = heavy_sink_logit},
  };
  return rows;
}

const std::vector<QueryTerm>& query_terms() {
  static const std::vector<QueryTerm> rows{
      {.term = {"mask", "a mask tensor", ATTNLAB_MASK},
       .dtype = DType::boolean,
       .field = &Case::mask,
       .extent = &QueryExtents::mask,
       .buffer = buffer_at<&attnlab_buffers::mask>,
       .only_hides = true,
       .draw = [](Random&, bool hides, DType) { return hides ? 0.0 : 1.0; }},
      {.term = {"bias", "a bias", ATTNLAB_BIAS},
       .dtype = DType::f32,
       .field = &Case::bias,
       .extent = &QueryExtents::bias,
       .buffer = buffer_at<&attnlab_buffers::bias>,
       .draw = [](Random& random, bool hides,
                  DType dtype) { return hides ? -HUGE_VAL : rounded(dtype, 2 * random.noise()); }},
      {.term = {"indices", "lists of keys", ATTNLAB_INDICES},
       .dtype = DType::i32,
       .form = TermForm::list,
       .field = &Case::indices,
       .extent = &QueryExtents::indices,
       .buffer = buffer_at<&attnlab_buffers::indices>,
       .validate = validate_indices},
      {.term = {"extra_indices", "extra keys", ATTNLAB_EXTRA_KEYS, "extra_keys"},
       .dtype = DType::i32,
       .form = TermForm::list,
       .field = &Case::extra_indices,
       .extent = &QueryExtents::extra_indices,
       .buffer = buffer_at<&attnlab_buffers::extra_indices>,
       .validate = validate_extra_indices},
      {.term = {"parents", "a tree of drafts", ATTNLAB_TREE, "tree"},
       .dtype = DType::i32,
       .form = TermForm::single,
       .field = &Case::parents,
       .extent = &QueryExtents::parents,
       .buffer = buffer_at<&attnlab_buffers::parents>,
       .validate = validate_parents},
      {.term = {"spans", "spans", ATTNLAB_SPANS},
       .dtype = DType::i32,
       .form = TermForm::ranges,
       .field = &Case::spans,
       .extent = &QueryExtents::spans,
       .buffer = buffer_at<&attnlab_buffers::spans>,
       .validate = validate_spans},
  };
  return rows;
}

}  // namespace attnlab
