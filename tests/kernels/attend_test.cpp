// Shapes, masks and scores.
#include <cmath>

#include "core/support/random.h"
#include "tests/kernels/kernel_suite.h"

namespace attnlab {
namespace {

const std::vector<Lengths> mixed_batch{{70, 150}, {1, 300}, {0, 20}, {3, 3},
                                       {1, 1},    {0, 0},   {17, 65}};

Tensor mapped(const Tensor& tensor, const std::function<double(double)>& change) {
  std::vector<double> values = tensor.values();
  for (double& value : values) value = change(value);
  return {tensor.dtype(), tensor.shape(), values};
}

TEST_P(KernelSuite, RaggedBatchInEveryDtype) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    SCOPED_TRACE(name_of(dtype));
    expect_right(random_case(small_layer({}, dtype), mixed_batch, 1));
  }
}

TEST_P(KernelSuite, HeadDims) {
  for (const int64_t dim : {1, 7, 24, 80, 96, 128, 256, 320}) {
    for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
      SCOPED_TRACE(fmt::format("dim {} in {}", dim, name_of(dtype)));
      Layer layer = small_layer({.window = 50}, dtype);
      layer.head_dim = layer.v_dim = dim;
      expect_right(random_case(layer, {{23, 70}, {1, 90}}, dim));
    }
  }
}

TEST_P(KernelSuite, ValuesOfAnotherWidth) {
  for (const int64_t v_dim : {5, 32, 136}) {
    Layer layer = small_layer();
    layer.v_dim = v_dim;
    expect_right(random_case(layer, {{20, 70}, {1, 90}}, v_dim));
  }
}

TEST_P(KernelSuite, GroupSizes) {
  for (const int64_t group : {1, 2, 5, 7, 8, 16, 17, 71}) {
    SCOPED_TRACE(group);
    Layer layer = small_layer();
    layer.q_heads = group * layer.kv_heads;
    expect_right(random_case(layer, {{9, 40}, {1, 130}}, group));
  }
}

TEST_P(KernelSuite, LengthsAroundTileEdges) {
  Layer layer = small_layer();
  layer.q_heads = 2;
  layer.kv_heads = 1;
  for (const int64_t edge : {16, 32, 64, 128}) {
    for (const int64_t length : {edge - 1, edge, edge + 1}) {
      SCOPED_TRACE(length);
      expect_right(random_case(layer, {{length, length}, {1, length}, {2, 4 * length}}, length));
    }
  }
}

// With at most a few dozen keys in view, one key too many or too few is far outside the bound.
TEST_P(KernelSuite, Masks) {
  const std::vector<Spec> specs{
      {.window = 1},
      {.window = 2},
      {.window = 17},
      {.window = 64},
      {.window = 1000},
      {.window = 9, .sink_tokens = 3},
      {.window = 33, .sink_tokens = 70},
      {.local_block = 1},
      {.local_block = 24},
      {.window = 7, .sink_tokens = 2, .local_block = 100},
      {.prefix = 100},
      {.prefix = 90, .window = 20},
      {.causal = false},
      {.causal = false, .lookahead = 0},
      {.causal = false, .window = 10, .lookahead = 5},
      {.causal = false, .local_block = 40},
  };
  for (size_t i = 0; i < specs.size(); ++i) {
    SCOPED_TRACE(i);
    expect_right(random_case(small_layer(specs[i]), {{40, 110}, {1, 200}, {5, 5}}, i));
  }
}

TEST_P(KernelSuite, QueriesOutsideTheKeys) {
  const std::vector<Lengths> sequences{{9, 4},       {3, 0},      {1, 0},     {20, 50, 0},
                                       {30, 20, 15}, {1, 40, 90}, {8, 9, -20}};
  for (const Spec& spec : {Spec{}, Spec{.window = 6}, Spec{.local_block = 8}}) {
    expect_right(random_case(small_layer(spec), sequences, 2));
  }
}

TEST_P(KernelSuite, ScaleAndSoftcap) {
  for (const Spec& spec : {Spec{.scale = 1}, Spec{.scale = -0.2}, Spec{.scale = 0},
                           Spec{.softcap = 50}, Spec{.window = 30, .scale = 30, .softcap = 1}}) {
    for (const DType dtype : {DType::f32, DType::f16}) {
      expect_right(random_case(small_layer(spec, dtype), {{20, 90}, {1, 150}}, 3));
    }
  }
}

TEST_P(KernelSuite, Alibi) {
  for (const bool causal : {true, false}) {
    Layer layer = small_layer({.causal = causal});
    layer.alibi_slopes = {0.5, 0.25, 0.01, 0, -0.02, 2};
    expect_right(random_case(layer, mixed_batch, 4));
  }
}

TEST_P(KernelSuite, SinkLogitsJoinTheDenominatorOnce) {
  Layer layer = small_layer();
  layer.sink_logits = {0, 3, 8, -INFINITY, -200, 200};
  expect_right(random_case(layer, {{20, 90}, {1, 3000}, {4, 2}}, 5));
}

TEST_P(KernelSuite, ExplicitMaskAndBias) {
  for (const int64_t heads : {1, 6}) {
    Case item = random_case(small_layer({.window = 60}), {{20, 90}, {1, 70}}, 6);
    const Shape shape{21, heads, 90};
    Random random{heads};
    item.mask =
        mapped({DType::boolean, shape}, [&](double) { return random.below(8) < 1 ? 1 : 0; });
    expect_right(item);
    item.bias = mapped({DType::f32, shape}, [&](double) {
      return random.below(4) == 0 ? -INFINITY : 3 * random.normal();
    });
    expect_right(item);
    item.mask.reset();
    expect_right(item);
  }
}

TEST_P(KernelSuite, HugeScoresOfEitherSign) {
  for (const double sign : {1, -1}) {
    for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
      Case item = random_case(small_layer({}, dtype), {{20, 90}, {1, 300}}, 7);
      item.q = mapped(item.q, [&](double value) { return sign * (40 + value); });
      item.k = mapped(item.k, [](double value) { return 40 + value / 4; });
      expect_right(item);
    }
  }
}

TEST_P(KernelSuite, LargeValuesDoNotOverflowHalfPrecision) {
  Case item = random_case(small_layer({.scale = 0}, DType::f16), {{20, 200}, {1, 600}}, 8);
  item.v = mapped(item.v, [](double value) { return 50000 + 1000 * value; });
  expect_right(item);
}

TEST_P(KernelSuite, LongDecodeIsSplitAndMerged) {
  Layer layer = small_layer({.window = 4096, .sink_tokens = 4}, DType::f16);
  layer.q_heads = 4;
  layer.kv_heads = 1;
  RunOptions options = audited();
  options.kernel.threads = 5;
  options.chunk = 4096;
  expect_right(random_case(layer, {{1, 9000}}, 9), options);
}

TEST_P(KernelSuite, RepeatedRunsGiveTheSameBits) {
  const Case item = random_case(small_layer(), {{33, 80}, {1, 1500}}, 10);
  if (const auto first = run(item, audited())) {
    const auto second = run(item, audited());
    EXPECT_TRUE(first->out == second->out && first->lse == second->lse);
  }
}

}  // namespace
}  // namespace attnlab
