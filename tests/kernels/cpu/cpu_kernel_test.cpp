#include "kernels/cpu/cpu_kernel.h"

#include <algorithm>
#include <cmath>

#include "core/run/run_case.h"
#include "kernels/cpu/tile_order.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

Layer cpu_test_layer(DType dtype, const Spec& spec = {}) {
  return {.q_heads = 6,
          .kv_heads = 2,
          .head_dim = 8,
          .v_dim = 8,
          .dtype = dtype,
          .kv_dtype = dtype,
          .spec = spec};
}

void fill_with(Tensor& tensor, double value) {
  tensor = Tensor(tensor.dtype(), tensor.shape(), std::vector<double>(tensor.elements(), value));
}

void fill_with_first(Tensor& tensor, double first_token, double others) {
  std::vector<double> values(tensor.elements(), others);
  std::fill_n(values.begin(), tensor.elements() / tensor.shape()[0], first_token);
  tensor = Tensor(tensor.dtype(), tensor.shape(), values);
}

class CpuTarget : public testing::TestWithParam<Tuning> {
 protected:
  Output run(const Case& item, int threads, bool batch_invariant = false) const {
    return run_case(*kernel_, item, {.kernel = {threads, batch_invariant, GetParam()}});
  }

  void expect_same_alone_and_batched(const Layer& layer) const {
    const Case batch = random_case(layer, {{1, 3300}, {150, 400}, {7, 2100}, {2, 40}}, 1);
    const Output together = run(batch, 3, true);
    int64_t token = 0;
    int64_t key = 0;
    for (const Lengths& lengths : batch.sequences) {
      const Case single{layer,
                        {lengths},
                        batch.q.rows(token, lengths.q_len),
                        batch.k.rows(key, lengths.kv_len),
                        batch.v.rows(key, lengths.kv_len)};
      for (const int threads : {1, 2, 64}) {
        const Output alone = run(single, threads, true);
        EXPECT_TRUE(alone.out == together.out.rows(token, lengths.q_len)) << "token " << token;
        EXPECT_TRUE(alone.lse == together.lse.rows(token, lengths.q_len)) << "token " << token;
      }
      token += lengths.q_len;
      key += lengths.kv_len;
    }
  }

  std::unique_ptr<Kernel> kernel_ = make_cpu_kernel();
};

TEST_P(CpuTarget, BatchInvariantBitsIgnoreNeighboursAndThreads) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    expect_same_alone_and_batched(cpu_test_layer(dtype));
    Layer quantised = cpu_test_layer(dtype);
    quantised.kv_dtype = DType::fp8;
    expect_same_alone_and_batched(quantised);
    Layer layer = cpu_test_layer(dtype, {.window = 101, .sink_tokens = 3, .softcap = 2});
    layer.alibi_slopes = {0.5, 0.1, 0.01, 0.3, 0.02, 0.001};
    expect_same_alone_and_batched(layer);
  }
}

// Tasks are then cut by heads and panels as well as by keys, so some rows see nothing of a part.
TEST_P(CpuTarget, OneRequestOnSixtyFourThreads) {
  for (const Spec& spec :
       {Spec{}, Spec{.window = 520, .sink_tokens = 3}, Spec{.local_block = 640}}) {
    for (const int64_t queries : {1, 2, 20, 30}) {
      const Case item = random_case(cpu_test_layer(DType::f32, spec), {{queries, 1293}}, 1);
      EXPECT_TRUE(within_bound(run(item, 64), expect(item))) << queries << " queries";
    }
  }
}

// Equal terms round the same way at every step, which is the worst case for a running sum.
TEST_P(CpuTarget, SumsOfEqualTermsStayWithinTheBound) {
  for (const double value : {1 + 0x1.Fp-19, 1 + 0x1.Fp-20, 1.0 / 3}) {
    Layer layer = cpu_test_layer(DType::f32);
    layer.head_dim = 256;
    Case item = random_case(layer, {{1, 64}, {6, 128}}, 1);
    fill_with(item.k, value);
    fill_with(item.v, value);
    for (const double query : {0, 1}) {
      fill_with(item.q, query);
      EXPECT_TRUE(within_bound(run(item, 1), expect(item)));
    }
  }
}

// Each of the other keys' terms, or the sum of 2, 4 or 8, is just under half a step of the first
// key's, and would be lost if added alone.
TEST_P(CpuTarget, DecodeKeepsTheKeysBesideADominantOne) {
  for (const int64_t keys : {24, 64, 128, 512}) {
    Layer layer = cpu_test_layer(DType::f32, {.scale = 0.125});
    Case item = random_case(layer, {{1, keys}}, 1);
    fill_with(item.q, 1);
    for (const double score : {-16.7, -17.35, -18.05, -18.75}) {
      for (const double value : {1, -1}) {
        fill_with_first(item.k, 0, score);
        fill_with_first(item.v, 1, value);
        EXPECT_TRUE(within_bound(run(item, 1), expect(item)))
            << keys << " keys with score " << score << " and value " << value;
      }
    }
  }
}

// The worst case: each addition to the weights' sum loses almost half a step, and each addition to
// the values' sum does so the other way.
TEST_P(CpuTarget, DecodeStaysWithinTheBoundWhenEveryAdditionLoses) {
  constexpr double lost = 0.99 * 0x1p-24;
  Layer layer = cpu_test_layer(DType::f32, {.scale = 1});
  layer.q_heads = layer.kv_heads = layer.head_dim = layer.v_dim = 1;
  for (const int64_t keys : {32, 64, 96, 128}) {
    for (const int run_of_weights : {16, 32}) {
      const std::uint8_t* const slots = cpu::key_slots(cpu::CodePath::decode, {0, keys});
      std::vector<double> k(keys, 0);
      std::vector<double> v(keys, 1.001);
      for (int64_t key = 1; key < keys; ++key) {
        const int slot = slots[key];
        const double weight = lost / (slot < 4                ? std::min(slot, 2)
                                      : slot < run_of_weights ? 4
                                                              : run_of_weights);
        k[key] = std::log(weight);
        v[key] = -lost / (slot < 8 ? 1 : 8) / weight;
      }
      Case item = random_case(layer, {{1, keys}}, 1);
      fill_with(item.q, 1);
      item.k = Tensor(DType::f32, item.k.shape(), k);
      item.v = Tensor(DType::f32, item.v.shape(), v);
      EXPECT_TRUE(within_bound(run(item, 1), expect(item))) << keys << " keys";
    }
  }
}

TEST_P(CpuTarget, DecodesWindowsOfAboutATileWhereverTheyStart) {
  for (const int64_t window : {100, 121, 127, 128, 129, 140}) {
    std::vector<Lengths> sequences;
    for (int64_t keys = 250; keys < 266; ++keys) sequences.push_back({1 + keys % 2, keys});
    Layer layer = cpu_test_layer(DType::f32, {.window = window, .sink_tokens = window % 2});
    layer.alibi_slopes = {0.5, 0.1, 0.01, 0.3, 0.02, 0.001};
    const Case item = random_case(layer, sequences, 1);
    EXPECT_TRUE(within_bound(run(item, 1), expect(item))) << "window " << window;
  }
}

TEST_P(CpuTarget, DotProductsOfSeveralRuns) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    Layer layer = cpu_test_layer(dtype);
    layer.q_heads = 14;  // passes of four rows, two and one
    layer.head_dim = 4200;
    const Case item = random_case(layer, {{1, 20}, {3, 5}}, 1);
    EXPECT_TRUE(within_bound(run(item, 1), expect(item)));
  }
}

TEST_P(CpuTarget, RowsOfSeventyThousandKeys) {
  Layer layer = cpu_test_layer(DType::f32, {.scale = 1e-3});
  layer.q_heads = layer.kv_heads = 1;
  layer.head_dim = layer.v_dim = 2;
  Case item = random_case(layer, {{17, 70000}, {1, 70000}}, 1);
  fill_with(item.v, 1000.1);
  EXPECT_TRUE(within_bound(run(item, 1), expect(item)));
}

// With one key, the output is that key's value as the cache holds it.
TEST_P(CpuTarget, Fp8CacheRoundsEveryBf16AsTheOracleDoes) {
  std::vector<double> values;
  for (int exponent = -12; exponent <= 9; ++exponent) {
    for (int mantissa = -255; mantissa <= 255; ++mantissa) {
      values.push_back(std::ldexp(mantissa, exponent - 7));
    }
  }
  for (const DType dtype : {DType::f32, DType::bf16}) {
    for (const double scale : {1.0, 0.3}) {
      Layer layer = cpu_test_layer(dtype);
      layer.q_heads = layer.kv_heads = 1;
      layer.v_dim = std::ssize(values);
      layer.kv_dtype = DType::fp8;
      layer.v_scale = scale;
      Case item = random_case(layer, {{1, 1}}, 1);
      item.v = Tensor(dtype, item.v.shape(), values);
      EXPECT_TRUE(within_bound(run(item, 1), expect(item))) << name_of(dtype) << ' ' << scale;
    }
  }
}

// A tile that is read shows, since a weight of 0 does not cancel a value that is NaN.
TEST_P(CpuTarget, TilesThatAMaskHidesAreNotRead) {
  constexpr int64_t keys = 700;
  constexpr Span unseen{128, 384};
  for (const int64_t heads : {1, 6}) {
    Case item = random_case(cpu_test_layer(DType::f32), {{70, keys}, {1, keys}}, 1);
    std::vector<double> mask(71 * heads * keys);
    for (int64_t at = 0; at < std::ssize(mask); ++at) {
      const int64_t line = at / keys, key = at % keys;
      // Some tiles are hidden from all rows but one, from whole panels, or from none.
      mask[at] = key < 128   ? key == 127 && line == 40 * heads - 1
                 : key < 512 ? !unseen.contains(key) && line >= 30 * heads
                             : 1;
    }
    item.mask = Tensor(DType::boolean, {71, heads, keys}, mask);
    const Expected expected = expect(item);
    std::vector<double> values = item.v.values();
    for (int64_t at = 0; at < std::ssize(values); ++at) {
      if (unseen.contains(at / 16 % keys)) values[at] = NAN;
    }
    item.v = Tensor(DType::f32, item.v.shape(), values);
    for (const int threads : {1, 3})
      EXPECT_TRUE(within_bound(run(item, threads), expected)) << heads << " heads";
  }
}

// The last part of a split must reach the keys that lie past its rows' own positions.
TEST_P(CpuTarget, TreesAndSpansShareTilesAndParts) {
  for (const int64_t queries : {2, 20, 150}) {
    Case tree = random_case(cpu_test_layer(DType::f32), {{queries, 1030}}, 1);
    Case spans = tree;
    std::vector<double> parents(queries, -1);
    for (int64_t draft = 0; draft < queries - 1; ++draft) {
      const int64_t parent = queries - 1 - (queries - 2 - draft) / 2;
      parents[draft] = parent;
    }
    tree.parents = Tensor(DType::i32, {queries, 1, 1}, parents);
    spans.sequences[0].q_offset = 1024 - queries;
    spans.spans = Tensor(DType::i32, {1, 2, 2}, std::vector<double>{1000, 1029, 870, 900});
    for (const int threads : {1, 64}) {
      EXPECT_TRUE(within_bound(run(tree, threads), expect(tree))) << queries << " drafts";
      EXPECT_TRUE(within_bound(run(spans, threads), expect(spans))) << queries << " queries";
    }
  }
}

// The dims give groups of whole runs of channels, of short ones, and of both. A latent V ends
// within a group.
TEST_P(CpuTarget, EveryKindOfCodeInWholeAndShortRuns) {
  struct Width {
    const char* format;
    int64_t dim;
  };
  for (const auto& [format, dim] :
       std::vector<Width>{{"q8_0", 96},
                          {"q4_0", 96},
                          {"q8_0", 1056},
                          {"fp8_e5m2", 43},
                          {"int8_per_token", 44},
                          {"fp8_per_token", 44},
                          {"mlx8", 128},
                          {"mlx4", 128},
                          {"nvfp4", 48},
                          {"fp8_ds_mla", 192},
                          {"element=int4;group=40;packing=halves", 80},
                          {"element=uint4;group=24;scale=bf16", 48},
                          {"element=uint8;group=20;place=before", 40},
                          {"element=e2m1;group=32;scale=e8m0;rule=stored;tail=5", 69}}) {
    for (const int64_t v_dim : {dim, dim - 3, int64_t{32}}) {
      Layer layer = cpu_test_layer(DType::f32);
      from_text(format, layer.kv_dtype);
      layer.q_heads = 14;
      layer.head_dim = dim;
      layer.v_dim = v_dim;
      layer.latent = v_dim != dim;
      const Case item = random_case(layer, {{1, 150}, {9, 70}}, 1);
      EXPECT_TRUE(within_bound(run(item, 1), expect(item))) << format << ", v_dim " << v_dim;
    }
  }
}

TEST_P(CpuTarget, DecodesMoreKvHeadsThanATaskTakes) {
  Layer layer = cpu_test_layer(DType::bf16, {.window = 150});
  layer.q_heads = layer.kv_heads = 32;
  const Case item = random_case(layer, {{1, 300}}, 3);
  EXPECT_TRUE(within_bound(run(item, 1), expect(item)));
}

// Decode then has more rows than a tile has keys, and prefill a last panel of every width.
TEST_P(CpuTarget, EveryNumberOfRowsToAHead) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    Layer layer = cpu_test_layer(dtype);
    layer.q_heads = layer.kv_heads = 16;
    for (int64_t rows = 1; rows <= 65; rows += rows < 17 ? 1 : 4) {
      const Case item = random_case(layer, {{rows, 200 + rows}}, 1);
      EXPECT_TRUE(within_bound(run(item, 1), expect(item))) << rows << " rows";
    }
  }
}

TEST_P(CpuTarget, VariantNamesTheTargetAndThePaths) {
  const auto variant = [&](const std::vector<Sequence>& sequences) {
    return kernel_->plan({.sequences = sequences, .options = {.tuning = GetParam()}})->variant();
  };
  const std::string target = GetParam().at("simd");
  EXPECT_EQ(variant({{0, 64, 0, 64}}), target + " prefill");
  EXPECT_EQ(variant({{0, 1, 63, 64}}), target + " decode");
  EXPECT_EQ(variant({{0, 64, 0, 64}, {64, 1, 63, 64}}), target + " prefill+decode");
}

INSTANTIATE_TEST_SUITE_P(Every, CpuTarget, testing::ValuesIn(make_cpu_kernel()->info().tunings),
                         [](const auto& test) {
                           std::string name = test.param.at("simd");
                           std::replace(name.begin(), name.end(), '-', '_');
                           return name;
                         });

std::string cpu_variant_with(const Tuning& tuning) {
  return make_cpu_kernel()->plan({.options = {.tuning = tuning}})->variant();
}

TEST(CpuCache, TakesEveryDtypeWhateverThatOfTheQueries) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    for (const DType kv_dtype : {DType::f32, DType::f16, DType::bf16, DType::fp8}) {
      Layer layer = cpu_test_layer(dtype, {.softcap = 3});
      layer.head_dim = 150;
      layer.kv_dtype = kv_dtype;
      layer.k_scale = 0.7;
      layer.v_scale = 3;
      const Case item = random_case(layer, {{12, 40}, {1, 70}}, 2);
      EXPECT_TRUE(within_bound(run_case(*make_cpu_kernel(), item, {}), expect(item)))
          << name_of(dtype) << " in " << name_of(kv_dtype);
    }
  }
}

TEST(CpuTuning, DefaultsToTheFirstTarget) {
  EXPECT_EQ(cpu_variant_with({}), cpu_variant_with(make_cpu_kernel()->info().tunings.front()));
}

TEST(CpuTuning, RefusesUnknownNames) {
  EXPECT_THROWS(BadInput, cpu_variant_with({{"tile", "64"}}), "no tuning option 'tile'");
  EXPECT_THROWS(BadInput, cpu_variant_with({{"simd", "mmx"}}), "no simd target 'mmx'");
  const KernelOptions options{.tuning = {{"simd", "mmx"}}};
  EXPECT_THROWS(BadInput, measure_cpu_flops(DType::f32, options), "no simd target 'mmx'");
}

TEST(CpuTuning, ATargetOfAnotherArchitectureIsUnsupported) {
  const std::string foreign = cpu_variant_with({}).starts_with("neon") ? "avx2" : "neon";
  EXPECT_THROWS(Unsupported, cpu_variant_with({{"simd", foreign}}), "cannot run simd=" + foreign);
}

}  // namespace
}  // namespace attnlab
