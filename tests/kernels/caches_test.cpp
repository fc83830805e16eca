// Every kernel on every kind of cache.
#include "check/suite/plain_cache.h"
#include "core/attention/seeded_tokens.h"
#include "tests/kernels/kernel_suite.h"

namespace attnlab {
namespace {

constexpr Spec streaming{.window = 21, .sink_tokens = 3};

TEST_P(KernelSuite, EveryCacheKindAndLayout) {
  const Case item = random_case(small_layer(streaming), {{24, 70}, {1, 45}}, 11);
  for (const CacheKind kind : {CacheKind::paged, CacheKind::contiguous, CacheKind::rotating}) {
    for (const Layout layout : {Layout::nhd, Layout::hnd, Layout::fused, Layout::layered}) {
      SCOPED_TRACE(to_text(kind) + " " + to_text(layout));
      RunOptions options = audited();
      options.chunk = 19;
      options.cache.kind = kind;
      options.cache.layout = layout;
      options.cache.page_size = 8;
      expect_right(item, options);
    }
  }
}

TEST_P(KernelSuite, PageSizes) {
  const Case item =
      random_case(small_layer({.window = 70, .sink_tokens = 2}), {{20, 130}, {1, 150}}, 12);
  for (const int64_t page_size : {1, 3, 13, 64, 100, 256}) {
    SCOPED_TRACE(page_size);
    RunOptions options = audited();
    options.cache.page_size = page_size;
    expect_right(item, options);
  }
}

TEST_P(KernelSuite, PaddedStrides) {
  for (const int64_t pad : {1, 3, 8, 72}) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      SCOPED_TRACE(pad);
      RunOptions options = audited();
      options.cache.layout = pad == 3 ? Layout::fused : Layout::hnd;
      options.cache.token_pad = pad;
      options.cache.page_pad = 5 * pad;
      expect_right(random_case(small_layer({}, dtype), {{20, 41}, {1, 77}}, 13), options);
    }
  }
}

TEST_P(KernelSuite, KeysAndValuesWithStridesOfTheirOwn) {
  RunOptions options = audited();
  options.cache.layout = Layout::custom;
  const int64_t dim = small_layer().head_dim;
  options.cache.k_strides = {.page = 64 * dim, .token = 5 * dim / 2, .head = 5 * dim / 4};
  options.cache.v_strides = {
      .page = dim, .token = 32 * dim, .head = 16 * dim};  // [token, head, page, dim]
  expect_right(random_case(small_layer(), {{20, 41}, {1, 77}}, 14), options);
}

Layer with_fp8_cache(Layer layer, double k_scale, double v_scale) {
  layer.kv_dtype = DType::fp8;
  layer.k_scale = k_scale;
  layer.v_scale = v_scale;
  return layer;
}

TEST_P(KernelSuite, Fp8CacheInEveryDtypeAndDim) {
  for (const int64_t dim : {24, 64, 96, 128, 256}) {
    for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
      SCOPED_TRACE(fmt::format("dim {} in {}", dim, name_of(dtype)));
      Layer layer = with_fp8_cache(small_layer(streaming, dtype), 0.03F, 1.7F);
      layer.head_dim = layer.v_dim = dim;
      expect_right(random_case(layer, {{7, 70}, {1, 90}}, dim));
    }
  }
}

TEST_P(KernelSuite, Fp8CacheSaturatesAndKeepsSubnormals) {
  for (const auto& [k_scale, v_scale] : {std::pair(1.0 / 512, 128.0), {128.0, 1.0 / 512}}) {
    for (const DType dtype : {DType::f16, DType::bf16}) {
      const Layer layer = with_fp8_cache(small_layer({.softcap = 5}, dtype), k_scale, v_scale);
      expect_right(random_case(layer, {{3, 9}, {1, 600}}, 18));
    }
  }
}

TEST_P(KernelSuite, PagesPastElementTwoToThe31) {
  RunOptions options = audited();
  options.cache = {.layout = Layout::fused, .page_pad = int64_t{1} << 30, .filler = Filler::none};
  const int64_t bytes = size_of(small_layer().dtype) * (int64_t{9} << 29);
  if (kernel().device().free_bytes() < bytes)
    GTEST_SKIP() << "needs " << format_bytes(bytes) << " of address space";
  expect_right(random_case(small_layer(), {{20, 32}, {1, 16}}, 15), options);
}

TEST_P(KernelSuite, EarlierLocalBlocksAreFreedAndPoisoned) {
  for (const Spec& spec :
       {Spec{.local_block = 12}, Spec{.window = 30, .sink_tokens = 2, .local_block = 16}}) {
    RunOptions options = audited();
    options.chunk = 7;
    options.cache.page_size = 4;
    expect_right(random_case(small_layer(spec), {{45, 50}, {1, 70}}, 19), options);
  }
}

TEST_P(KernelSuite, ChunkSizes) {
  const Case item = random_case(small_layer(streaming), {{45, 50}, {7, 7}}, 16);
  for (const int64_t chunk : {1, 2, 16, 44}) {
    for (const CacheKind kind : {CacheKind::paged, CacheKind::rotating}) {
      SCOPED_TRACE(fmt::format("{} in chunks of {}", to_text(kind), chunk));
      RunOptions options = audited();
      options.chunk = chunk;
      options.cache.kind = kind;
      options.cache.page_size = 4;
      expect_right(item, options);
    }
  }
}

TEST_P(KernelSuite, InterleavedRequestsMatchThePlainCache) try {
  const Layer layer = small_layer(streaming);
  const SeededTokens tokens(layer, 17);
  Executor executor(kernel(), layer, audited(), {.requests = 2, .length = 200, .chunk = 30});
  PlainCache plain(layer);
  const auto advance = [&](const std::vector<std::pair<RequestId, int64_t>>& counts) {
    std::vector<Work> step;
    step.reserve(counts.size());
    for (const auto& [request, count] : counts)
      step.push_back({request, count, plain.length(request), count});
    const Output output = executor.run(step, tokens);
    const std::vector<Expected> expected = plain.run(step, tokens);
    int64_t first = 0;
    for (size_t i = 0; i < step.size(); first += step[i++].q_len) {
      const Output own{output.out.rows(first, step[i].q_len),
                       output.lse.rows(first, step[i].q_len)};
      EXPECT_TRUE(within_bound(as_declared(own), expected[i])) << "request " << step[i].request;
    }
  };
  advance({{5, 30}});
  advance({{9, 12}, {5, 30}});
  advance({{5, 1}, {9, 30}});
  advance({{9, 1}, {5, 1}});
  executor.release(5);
  plain.release(5);
  advance({{2, 30}, {9, 1}});
  advance({{9, 25}, {2, 1}});
} catch (const Unsupported& refusal) {
  note_refusal(refusal, random_case(small_layer(streaming), {}, 0), audited());
}

}  // namespace
}  // namespace attnlab
