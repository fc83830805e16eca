// Prints the table of docs/faults.md: each planted fault against the usual test.
#include <algorithm>
#include <cmath>

#include "check/suite/plain_cache.h"
#include "core/attention/seeded_tokens.h"
#include "tests/faults/subjects.h"

namespace attnlab::conformance {
namespace {

constexpr int seeds = 5;

bool all_close(const Tensor& out, const Expected& expected) {
  const auto close = [](double actual, double right) {
    return std::abs(actual - right) <= 1e-2 + 1e-2 * std::abs(right);
  };
  return std::ranges::equal(out.values(), expected.out, close);
}

/// With the option that the fault is about, as its author would test it.
Layer usual_layer(const Planted& each, int64_t window) {
  const DType dtype = each.fault == Fault::f16_accumulator ? DType::f16
                      : each.home == Home::cuda            ? DType::f32
                                                           : DType::bf16;
  Layer layer{.q_heads = 4,
              .kv_heads = 2,
              .head_dim = 64,
              .v_dim = 64,
              .dtype = dtype,
              .kv_dtype = dtype,
              .spec = {.window = window}};
  if (each.fault == Fault::softcap_after_mask) layer.spec.softcap = 50;
  if (each.fault == Fault::alibi_sign) layer.alibi_slopes = {0.25, 0.0625, 0.015625, 0.00390625};
  if (each.fault == Fault::sink_per_split) layer.sink_logits = {0, 1, 2, 3};
  if (each.fault == Fault::kv_scales_ignored)
    layer.kv_dtype = DType::fp8, layer.k_scale = layer.v_scale = 0.5;
  return layer;
}

/// A chunk of 16 queries and a decode step, each at twice the window, in one batch.
bool kernel_passes(Subject& subject, const Layer& layer, int64_t window, int64_t seed) {
  const Case item = random_case(layer, {{16, 2 * window}, {1, 2 * window}}, seed);
  const Output output =
      subject.attend(item, {.cache = {.filler = Filler::zero}, .chunk = whole_chunk});
  return all_close(output.out, expect(item, Tolerance::none));
}

/// One request, in chunks up to twice the window, and then 16 decode steps.
bool cache_passes(Fault fault, const Layer& layer, int64_t window, int64_t seed) {
  const int64_t chunk = std::min<int64_t>(window / 2, 512);
  const auto cache =
      make_ring_cache(fault, {.layer = layer, .run = {.chunk = chunk}, .capacity = 3});
  const SeededTokens tokens(layer, seed);
  PlainCache plain(layer);
  for (int64_t length = 0; length < 2 * window + 16;) {
    const int64_t count = length < 2 * window ? chunk : 1;
    const std::vector<Work> step{{0, count, length, count}};
    if (!all_close(cache->step(step, tokens).out, plain.run(step, tokens, Tolerance::none)[0]))
      return false;
    length += count;
  }
  return true;
}

std::string usual_catches(const Planted& each, Subject& subject, int64_t window) {
  if (each.home == Home::cuda) return "needs a GPU";
  const Layer layer = usual_layer(each, window);
  int caught = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const Judgement judgement = catching([&] {
      const bool passes = each.home == Home::cache ? cache_passes(each.fault, layer, window, seed)
                                                   : kernel_passes(subject, layer, window, seed);
      return Judgement{passes ? Verdict::pass : Verdict::wrong};
    });
    caught += judgement.verdict == Verdict::wrong ? 1 : 0;
  }
  return fmt::format("{} of {}", caught, seeds);
}

}  // namespace
}  // namespace attnlab::conformance

int main() {
  using namespace attnlab::conformance;
  fmt::print("| fault | `allclose`, window 16 | `allclose`, window 1,024 |\n|---|---|---|\n");
  for (const Planted& each : planted) {
    try {
      const auto subject = subject_with(each);
      fmt::print("| {} | {} | {} |\n", each.summary, usual_catches(each, *subject, 16),
                 usual_catches(each, *subject, 1024));
    } catch (const attnlab::Unsupported& error) {
      fmt::print("| {} | {} | |\n", each.summary, error.what());
    }
    std::fflush(stdout);
  }
}
