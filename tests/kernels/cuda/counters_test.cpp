// What the emulator's exact counts say about the speed of `cuda` and `cuda-hopper`.
#include "kernels/cuda/hopper/tiles.h"
#include "tests/kernels/cuda/subject.h"

namespace attnlab {
namespace {

/// Of attend alone, in the case's last step.
Counters count_attend(const Case& item, const std::string& name = "cuda", const Tuning& tuning = {},
                      const CacheOptions& cache = {}) {
  const auto kernel = make_cuda_kernel(DeviceKind::emulator, name);
  Counters counters;
  run_case(*kernel, item, {.cache = cache, .kernel = {.tuning = tuning}, .chunk = 8192},
           [&](StagedStep& step, const Output&) {
             kernel->device().take_counters();
             step.attend();
             kernel->device().synchronize();
             counters = kernel->device().take_counters().value();
           });
  return counters;
}

Counters count_attend(const Layer& layer, const std::vector<Lengths>& batch,
                      const std::string& name = "cuda", const Tuning& tuning = {}) {
  return count_attend(random_case(layer, batch, 1), name, tuning);
}

/// While this lives, no split serves only to fill idle multiprocessors, as in any large step.
struct OneProcessor {
  OneProcessor() { open_device(DeviceKind::emulator).use_one_processor(true); }
  ~OneProcessor() { open_device(DeviceKind::emulator).use_one_processor(false); }
};

/// Of the two products for `rows` x `keys` scores.
int64_t mma_count(int64_t rows, int64_t keys, int64_t dim) {
  return 2 * rows * keys * dim / (16 * 8 * 16);
}

TEST(CudaCounters, NoInstanceHasBankConflictsOrSpills) {
  for (const Dims& dims : all_dims) {
    for (const char* format : {"bf16", "fp8", "q8_0", "int8_per_token"}) {
      const Layer layer =
          in_format(with_dims(one_kv_head(4, 0), dims.dim, dims.v_dim, dims.latent), format);
      const Case item = random_case(layer, {{1, 70}, {5, 70}, {17, 70}}, 1);
      const Counters counters = count_attend(item, "cuda", {{"splits", "2"}});
      SCOPED_TRACE(testing::Message() << "dim " << dims.dim << " in " << format);
      EXPECT_EQ(counters.bank_conflicts, 0);
      EXPECT_EQ(counters.spill_bytes, 0);
      EXPECT_GT(counters.registers, 0);
    }
  }
}

TEST(CudaCounters, ListsAndTreesHaveNoBankConflicts) {
  const Case item = random_case(with_every_option(64, DType::bf16), {{2, 200}, {20, 200}}, 1);
  EXPECT_EQ(count_attend(with_extra_keys(with_lists(item, 1, 150), 1, 20)).bank_conflicts, 0);
  EXPECT_EQ(count_attend(with_trees(item)).bank_conflicts, 0);
}

/// sm_86, sm_89 and sm_120 have 100 KiB, of which the system keeps 1 for each block.
TEST(CudaCounters, TwoMediumBlocksFitOnASmallMultiprocessor) {
  for (const int64_t dim : {64, 96, 128})
    EXPECT_LE(count_attend(one_kv_head(4, dim), {{16, 16}}).shared_bytes, 49 * 1024) << dim;
}

TEST(CudaCounters, DecodeReadsLittleMoreThanTheVisibleKeys) {
  const OneProcessor one;
  for (const Layer& layer :
       {one_kv_head(8, 64), one_kv_head(1, 96), one_kv_head(4, 128), one_kv_head(16, 128),
        one_kv_head(2, 256), one_kv_head(4, 128, {.window = 4092, .sink_tokens = 4})}) {
    const int64_t kv_len = layer.spec.window ? 7001 : 4096;
    const double visible_bytes = 4096.0 * layer.head_dim * 2 * 2;
    const double ratio = count_attend(layer, {{1, kv_len}}).sectors_read * 32 / visible_bytes;
    EXPECT_GE(ratio, 1);
    EXPECT_LE(ratio, 1.05) << layer.q_heads << " heads of " << layer.head_dim;
  }
}

TEST(CudaCounters, Fp8DecodeReadsAByteForEachValue) {
  const OneProcessor one;
  for (const int64_t dim : {64, 128, 256}) {
    const Counters counters = count_attend(fp8_layer(one_kv_head(4, dim)), {{1, 4096}});
    EXPECT_NEAR(counters.sectors_read * 32 / (4096.0 * dim * 2), 1.04, 0.04) << dim;
    EXPECT_EQ(counters.bank_conflicts, 0) << dim;
    EXPECT_EQ(counters.spill_bytes, 0) << dim;
  }
}

/// Each of the 132 parts reads Q, and its result is read once: 6 bytes for each row and channel.
TEST(CudaCounters, FillingAnIdleCardCostsOnlyThePartsOwnTraffic) {
  const double ratio =
      count_attend(one_kv_head(4, 128), {{1, 4096}}).sectors_read * 32 / (4096.0 * 512);
  EXPECT_NEAR(ratio, 1 + 132 * 4 * 128 * 6 / (4096.0 * 512), 0.05);
}

TEST(CudaCounters, LatentDecodeReadsEachListedKeyOnceForAllItsHeads) {
  const OneProcessor one;
  const Layer layer = with_dims(one_kv_head(64, 0), 576, 512, true);
  const Case item = with_lists(random_case(layer, {{1, 3000}}, 1), 1, 2048);
  const auto listed = static_cast<double>(2048 - std::ranges::count(item.indices->values(), -1));
  EXPECT_NEAR(count_attend(item).sectors_read * 32 / ((listed + 64) * 576 * 2), 1.025, 0.025);
}

/// A row of 72 to 136 bytes at any address touches one sector more than its bytes would fill.
TEST(CudaCounters, PackedDecodeReadsLittleMoreThanTheSectorsOfItsRows) {
  const OneProcessor one;
  for (const char* format : {"int8_per_token", "q8_0", "q4_0"}) {
    const Layer layer = in_format(one_kv_head(4, 128), format);
    const double sectors = count_attend(layer, {{1, 4096}}).sectors_read / (2 * 4096.0);
    EXPECT_LE(sectors, layer.codec(Side::k).bytes() / 32.0 + 1.5) << format;
  }
}

TEST(CudaCounters, Fp8PrefillReadsItsKeysOnceFor128Rows) {
  const Counters counters =
      count_attend(fp8_layer(one_kv_head(4, 128)), {{32, 1024}}, "cuda", {{"splits", "1"}});
  EXPECT_NEAR(counters.sectors_read * 32 / (128 * 256 + 1024 * 256.0), 1.025, 0.025);
}

TEST(CudaCounters, RowsOf17To64ArePaddedOnlyToTheNext16) {
  for (const int64_t rows : {17, 32, 40, 64}) {
    EXPECT_EQ(count_attend(one_kv_head(rows, 128), {{1, 128}}).mma_instructions,
              mma_count(ceil_div(rows, 16) * 16, 128, 128));
  }
}

TEST(CudaCounters, WorkUnderAWindowDoesNotGrowWithTheContext) {
  const Layer layer = one_kv_head(4, 64, {.window = 200, .sink_tokens = 4});
  for (const int64_t q_len : {1, 64}) {
    const Counters near = count_attend(layer, {{q_len, 512}});
    const Counters far = count_attend(layer, {{q_len, 8192}});
    EXPECT_EQ(far.mma_instructions, near.mma_instructions);
    EXPECT_EQ(far.sectors_read, near.sectors_read);
    EXPECT_EQ(far.instructions, near.instructions);
  }
}

TEST(CudaCounters, OnlyTilesWithVisibleKeysAreMultiplied) {
  // Four tiles of 128 rows, against tiles of 64 keys.
  const auto tiles = [](const Spec& spec) {
    return count_attend(one_kv_head(1, 64, spec), {{512, 512}}).mma_instructions /
           static_cast<double>(mma_count(128, 64, 64));
  };
  EXPECT_EQ(tiles({}), 2 + 4 + 6 + 8);
  EXPECT_EQ(tiles({.window = 65}), 2 + 3 + 3 + 3);
  EXPECT_EQ(tiles({.window = 65, .sink_tokens = 1}), 2 + 4 + 4 + 4);
  EXPECT_EQ(tiles({.local_block = 256}), 2 + 4 + 2 + 4);
}

TEST(CudaCounters, AHeadGroupSharesItsProducts) {
  EXPECT_EQ(count_attend(one_kv_head(16, 64), {{1, 256}}).mma_instructions, mma_count(16, 256, 64));
}

TEST(HopperCounters, NoTileHasBankConflictsOrSpills) {
  for (const cuda::HopperTile& tile : cuda::hopper_tiles) {
    const Counters counters =
        count_attend(one_kv_head(4, tile.dim), {{40, 300}}, "cuda-hopper", {{"tile", tile.name()}});
    EXPECT_EQ(counters.bank_conflicts, 0) << tile.name();
    EXPECT_EQ(counters.spill_bytes, 0) << tile.name();
  }
}

TEST(HopperCounters, OnlyTilesWithVisibleKeysAreMultiplied) {
  const auto tiles = [](const Spec& spec) {
    return count_attend(one_kv_head(1, 128, spec), {{512, 512}}, "cuda-hopper").mma_instructions /
           static_cast<double>(mma_count(128, 128, 128));
  };
  EXPECT_EQ(tiles({}), 1 + 2 + 3 + 4);
  EXPECT_EQ(tiles({.window = 129}), 1 + 2 + 2 + 2);
  EXPECT_EQ(tiles({.window = 129, .sink_tokens = 1}), 1 + 2 + 3 + 3);
}

/// By cp.async, a tile of K and one of V take 128 instructions of a warp, and more for addresses.
TEST(HopperCounters, ATileWithinAPageIsOneBox) {
  for (const Spec& spec : {Spec{}, Spec{.window = 1024}}) {
    const Case item = random_case(one_kv_head(4, 128, spec), {{32, spec.window ? 2048 : 1024}}, 1);
    const auto count = [&](int64_t page_size) {
      return count_attend(item, "cuda-hopper", {{"splits", "1"}}, {.page_size = page_size});
    };
    EXPECT_LT(count(128).instructions + 8 * 256, count(64).instructions);
    EXPECT_EQ(count(128).mma_instructions, count(64).mma_instructions);
  }
}

TEST(HopperCounters, ATileOfRowsReadsLittleMoreThanItsQueriesAndTheirKeys) {
  const Layer layer = one_kv_head(4, 128, {.window = 993});
  const Counters counters = count_attend(layer, {{32, 3000}}, "cuda-hopper", {{"splits", "1"}});
  EXPECT_NEAR(counters.sectors_read * 32 / ((128 + 2 * 1024.0) * 128 * 2), 1.05, 0.05);
}

}  // namespace
}  // namespace attnlab
