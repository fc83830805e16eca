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
  return trials;
}

}  // namespace attnlab::conformance
