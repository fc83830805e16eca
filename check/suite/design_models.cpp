// Pairs of classes can all meet in odd shapes. These are the ones that most calls have, so a kernel
// is likely to have a path for each.
#include "check/suite/suite.h"

namespace attnlab::conformance {
namespace {

struct UsualShape {
  int64_t q_heads, kv_heads, dim, page_size;
  std::optional<int64_t> window;
};

const std::vector<UsualShape> usual_shapes{
    {32, 8, 128, 16},       // Llama 3
    {8, 2, 128, 1},         // the same on four GPUs
    {16, 2, 128, 16},       // its 70B model on four GPUs
    {10, 2, 128, 16},       // Llama 4's groups of 5
    {32, 2, 128, 16},       // GLM-4's groups of 16
    {14, 2, 128, 32, 256},  // Qwen2.5's groups of 7
    {14, 2, 64, 256},       // its smallest model
    {8, 4, 256, 64},        // Gemma 3's global layers
    {8, 4, 256, 16, 512},   // its local ones
    {64, 8, 64, 16, 128},   // gpt-oss
    {4, 4, 96, 128},        // Phi-3 on eight GPUs
    {16, 1, 576, 64}};      // DeepSeek's latent attention on eight GPUs

/// Models with latent or listed keys, where the subject takes those. Each has 16 heads, as on a few
/// GPUs, and the first also comes with all of its 128.
std::vector<Trial> later_models(const Scope& scope) {
  const auto latent = [&](int64_t heads, int64_t dim) {
    Trial trial = scope.base(0);
    set_dtype(trial.layer, std::ranges::max(scope.subject.dtypes));
    trial.layer.q_heads = heads, trial.layer.head_dim = dim, trial.layer.v_dim = 512;
    trial.layer.latent = true;
    trial.layer.spec.scale = 0.1352;
    trial.run.cache.page_size = 64;
    return trial;
  };
  Trial sparse = latent(16, 576);  // DeepSeek-V3.2
  sparse.layer.drawn.top_k = 2048;
  Trial pooled = latent(16, 512);  // DeepSeek-V4
  pooled.layer.spec.window = 128;
  pooled.layer.drawn = {.extra_ratio = 4, .extra_top_k = 512};
  Trial blocks = scope.base(0);  // MiniMax-M3
  set_dtype(blocks.layer, sparse.layer.dtype);
  set_dim(blocks.layer, 128);
  blocks.layer.q_heads = 16, blocks.layer.kv_heads = 2, blocks.layer.index_block = 128;
  blocks.layer.drawn = {.top_k = 16, .list_heads = ListHeads::kv};
  std::vector<Trial> trials;
  for (Trial trial : {latent(128, 576), latent(16, 576), sparse, pooled, blocks}) {
    for (const std::vector<Lengths>& sequences :
         {std::vector<Lengths>{{1, 200}}, {{1, 2500}}, {{2, 130}, {3, 70}}, {{20, 90}}}) {
      trial.sequences = sequences;
      trials.push_back(trial);
    }
  }
  return trials;
}

}  // namespace

std::vector<Trial> design_models(const Scope& scope) {
  std::vector<Trial> trials;
  for (const UsualShape& shape : usual_shapes) {
    Trial trial = scope.base(0);
    trial.layer.q_heads = shape.q_heads;
    trial.layer.kv_heads = shape.kv_heads;
    trial.layer.spec.window = shape.window;
    trial.run.cache.page_size = shape.page_size;
    set_dim(trial.layer, shape.dim);
    // Models run in 16 bits.
    set_dtype(trial.layer, std::ranges::max(scope.subject.dtypes));
    const int64_t cached = shape.window.value_or(128) + 9;
    const std::vector<Lengths> drafts(9, {3, 520});
    for (const std::vector<Lengths>& sequences : {std::vector<Lengths>{{1, 1100}},
                                                  {{70, cached + 70}},
                                                  {{130, 130}},
                                                  drafts,
                                                  {{8, 300}, {6, 41}}}) {
      trial.sequences = sequences;
      trials.push_back(trial);
    }
    trial.sequences = {{1, 4203}};
    if (shape.dim == 128 && !shape.window) trials.push_back(trial);
  }
  // More splits than a warp has lanes, and nearly all the weight in the last of them.
  Trial& long_decode = trials.emplace_back(scope.base(0));
  long_decode.layer.spec.window.reset();
  long_decode.sequences = {{1, 33'000}};
  long_decode.scores = Scores::late_spike;
  if ((scope.subject.features & later_terms) != 0)
    std::ranges::move(later_models(scope), std::back_inserter(trials));
  return trials;
}

}  // namespace attnlab::conformance
