// One CUDA graph of append and attend, captured once, runs step after step as an engine would.
#include "kernels/module.h"
#include "tests/kernels/cuda/tensor_cores.h"

namespace attnlab {
namespace {

constexpr int64_t graph_rows = 40, graph_table_width = 24;

/// The buffers at their fixed addresses, and the graph. Any allocation or wait breaks its capture.
class CapturedStep {
 public:
  /// Every row of the planned batch has `q_len` tokens.
  CapturedStep(const Kernel& kernel, const Problem& like, const Buffers& given, int64_t q_len)
      : device_(static_cast<ModuleDevice&>(kernel.device())), problem_(like), buffers_(given) {
    problem_.table_width = graph_table_width;
    problem_.sequences.clear();
    for (int64_t row = 0; row < graph_rows; ++row)
      problem_.sequences.push_back({row * q_len, q_len, 0, q_len, row * q_len, q_len});
    plan_ = kernel.plan(problem_);

    const int64_t tokens = graph_rows * std::max<int64_t>(q_len, 1);
    reserve(buffers_.sequences, graph_rows * sizeof(Sequence));
    reserve(buffers_.page_table, graph_rows * graph_table_width * sizeof(int32_t));
    reserve(buffers_.q, tokens * token_bytes(like.layer.q_heads, like.layer.head_dim));
    reserve(buffers_.k_new, tokens * token_bytes(like.layer.kv_heads, like.layer.head_dim));
    reserve(buffers_.v_new, tokens * token_bytes(like.layer.kv_heads, like.layer.v_dim));
    reserve(buffers_.out, tokens * token_bytes(like.layer.q_heads, like.layer.v_dim));
    reserve(buffers_.lse, tokens * like.layer.q_heads * sizeof(float));
    reserve(buffers_.workspace, plan_->workspace_bytes());
    // The case's tensors are freed after each step.
    keep(buffers_.alibi_slopes, like.layer.alibi_slopes);
    keep(buffers_.sink_logits, like.layer.sink_logits);
    launch_ = device_.capture([&] {
      plan_->append(buffers_);
      plan_->attend(buffers_);
    });
  }

  /// The requests move from row to row, and the other rows are zeros, whose pages do not exist.
  void run(const Problem& step, const Buffers& given) {
    const Layer& layer = step.layer;
    std::vector<Sequence> rows(graph_rows);
    device_.fill(writable(buffers_.page_table), 0x7f, graph_rows * graph_table_width * 4);
    for (int64_t index = 0; index < std::ssize(step.sequences); ++index) {
      const int64_t row = (launches_ + 11 * index) % graph_rows;
      rows[row] = step.sequences[index];
      device_.copy(writable(buffers_.page_table + row * graph_table_width),
                   given.page_table + index * step.table_width, step.table_width * 4);
    }
    const int64_t tokens = step.query_tokens(), appended = step.appended_tokens();
    device_.copy(writable(buffers_.q), given.q,
                 tokens * token_bytes(layer.q_heads, layer.head_dim));
    device_.copy(writable(buffers_.k_new), given.k_new,
                 appended * token_bytes(layer.kv_heads, layer.head_dim));
    if (!layer.latent)
      device_.copy(writable(buffers_.v_new), given.v_new,
                   appended * token_bytes(layer.kv_heads, layer.v_dim));
    launch(rows);
    device_.copy(given.out, buffers_.out, tokens * token_bytes(layer.q_heads, layer.v_dim));
    device_.copy(given.lse, buffers_.lse, tokens * layer.q_heads * 4);
  }

  void launch(const std::vector<Sequence>& rows) {
    device_.copy(writable(buffers_.sequences), rows.data(), std::ssize(rows) * sizeof(Sequence));
    launch_();
    ++launches_;
    device_.synchronize();
  }

  int64_t launches() const { return launches_; }

 private:
  static void* writable(const void* pointer) { return const_cast<void*>(pointer); }
  int64_t token_bytes(int64_t heads, int64_t dim) const {
    return heads * dim * size_of(problem_.layer.dtype);
  }

  template <class T>
  void reserve(T*& pointer, int64_t bytes) {
    pointer = reinterpret_cast<T*>(
        memory_.emplace_back(device_.allocate(std::max<int64_t>(bytes, 1))).get());
    device_.fill(writable(pointer), 0xff, bytes);
  }

  void keep(const float*& pointer, std::span<const float> values) {
    pointer = reinterpret_cast<const float*>(memory_.emplace_back(device_.upload(values)).get());
  }

  ModuleDevice& device_;
  Problem problem_;
  Buffers buffers_;
  std::unique_ptr<Plan> plan_;
  std::vector<Memory> memory_;
  std::function<void()> launch_;
  int64_t launches_ = 0;
};

/// Runs every step of one cache by the graph that it captures at the first.
class GraphKernel final : public Kernel {
 public:
  GraphKernel(const Kernel& kernel, int64_t planned_q_len)
      : Kernel(kernel.info(), kernel.device()), kernel_(kernel), planned_q_len_(planned_q_len) {}

  void merge(const Merge& merge) const override { kernel_.merge(merge); }

  mutable std::unique_ptr<CapturedStep> captured;

 private:
  struct StepPlan final : Plan {
    StepPlan(const GraphKernel& of, const Problem& step) : owner(of), problem(step) {}

    int64_t workspace_bytes() const override { return 0; }
    std::string variant() const override { return "graph"; }
    void append(const Buffers& buffers) override {
      if (problem.query_tokens() == 0) attend(buffers);
    }
    void attend(const Buffers& buffers) override {
      if (!owner.captured) {
        owner.captured =
            std::make_unique<CapturedStep>(owner.kernel_, problem, buffers, owner.planned_q_len_);
      }
      owner.captured->run(problem, buffers);
    }

    const GraphKernel& owner;
    const Problem& problem;
  };

  std::unique_ptr<Plan> make_plan(const Problem& problem) const override {
    return std::make_unique<StepPlan>(*this, problem);
  }

  const Kernel& kernel_;
  int64_t planned_q_len_;
};

class CudaGraph : public TensorCores {
 protected:
  /// Returns how often the graph was launched.
  int64_t expect_served(const Case& item, int64_t chunk, int64_t planned_q_len) {
    const GraphKernel graph(*kernel_, planned_q_len);
    const Output output = run_case(graph, item, {.cache = {.audit = true}, .chunk = chunk});
    EXPECT_TRUE(within_bound(output, expect(item, {Tolerance::strict, {.tensor_cores = true}})));
    return graph.captured->launches();
  }
};

/// Requests start to decode and finish at different times, and one grows long enough to be split.
TEST_P(CudaGraph, ServesAGrowingAndChangingBatchTokenByToken) {
  const Case item = random_case(one_kv_head(2, 64), {{40, 280}, {70, 70}, {20, 120}, {1, 200}}, 1);
  EXPECT_GE(expect_served(item, 1, 1), 280);
}

TEST_P(CudaGraph, ServesChunksUnlikeThoseOfItsPlan) {
  const Case item =
      random_case(with_every_option(64, DType::bf16), {{70, 130}, {31, 31}, {3, 70}}, 1);
  expect_served(item, 10, 1);
  expect_served(item, 30, 40);
}

TEST_P(CudaGraph, ServesAQuantisedLatentCache) {
  if (GetParam().kernel == "cuda-hopper") GTEST_SKIP() << "cuda-hopper has no latent cache";
  const Layer layer = in_format(with_dims(one_kv_head(2, 576), 576, 512, true), "fp8_ds_mla");
  expect_served(random_case(layer, {{5, 20}, {9, 9}}, 1), 2, 1);
}

TEST_P(CudaGraph, LengthsBeyondThePlanAreAFault) {
  if (GetParam().device == DeviceKind::gpu) GTEST_SKIP() << "a trap would end the GPU's context";
  const int64_t too_long = graph_table_width * 16 + 1;
  for (const Sequence& beyond : {Sequence{.q_begin = graph_rows, .q_len = 1, .kv_len = 1},
                                 Sequence{.q_len = 1, .kv_len = too_long},
                                 Sequence{.kv_len = 1, .append_begin = graph_rows, .append_len = 1},
                                 Sequence{.kv_len = too_long, .append_len = 1}}) {
    const GraphKernel graph(*kernel_, 1);
    run_case(graph, random_case(one_kv_head(1, 64), {{1, 1}}, 1), {}, [&](auto&, auto&) {
      std::vector<Sequence> rows(graph_rows);
      rows[3] = beyond;
      EXPECT_THROWS(KernelFailure, graph.captured->launch(rows), "trap");
    });
  }
}

TEST_P(CudaGraph, APlanOfPaddingAloneHoldsNoTokens) {
  if (GetParam().device == DeviceKind::gpu) GTEST_SKIP() << "a trap would end the GPU's context";
  for (const Lengths& only : {Lengths{0, 1}, Lengths{1, 0}}) {
    EXPECT_THROWS(KernelFailure, expect_served(random_case(one_kv_head(1, 64), {only}, 1), 1, 0),
                  "trap");
  }
}

INSTANTIATE_TEST_SUITE_P(Tiled, CudaGraph, on_both_devices("cuda"),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Hopper, CudaGraph, on_both_devices("cuda-hopper"),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Simple, CudaGraph, on_both_devices("cuda-simple"),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace attnlab
