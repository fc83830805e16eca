// `wgmma` and TMA, each alone against CuTe's layouts and descriptors: with the swizzle left out of
// both, a product would still come out right.
#include <gtest/gtest.h>

#ifdef ATTNLAB_HAS_CUTE

#pragma GCC diagnostic push  // CuTe turns a warning on, and leaves it so
#include <cute/tensor.hpp>
#pragma GCC diagnostic pop

#include <random>

#include "emulator/instructions/float_formats.h"
#include "tests/emulator/hopper_ptx.h"

namespace attnlab::emulator {
namespace {

namespace gmma = cute::GMMA;

/// A matrix of 128 x 64 halves, as CuTe lays it out in shared memory. A is its rows from 64 and its
/// columns from 16; B is all its rows, and the columns from 32.
struct StagedMatrix {
  alignas(1024) uint16_t image[128 * 64];
  int values[128][64];
  uint64_t a_descriptor, b_descriptor;
  bool transposed;

  int a(int m, int k) const { return values[64 + m][16 + k]; }
  int b(int n, int k) const { return values[n][32 + k]; }
};

template <gmma::Major Major, class Atom>
StagedMatrix staged_by_cute() {
  using namespace cute;
  StagedMatrix staged{.transposed = Major == gmma::Major::MN};
  auto matrix =
      make_tensor(make_smem_ptr(&staged.image[0]), tile_to_shape(Atom{}, Shape<_128, _64>{}));
  std::minstd_rand random;
  for (int index = 0; index < 128 * 64; ++index) {
    const int value = staged.values[index / 64][index % 64] = int(random() % 13) - 6;
    matrix(index / 64, index % 64) = encode_float(value, Type::f16);
  }
  // On the host, CuTe complains that it has no shared address, and leaves that field 0.
  const auto describe = [&](auto tile) {
    return gmma::make_gmma_desc<Major>(tile).desc_ +
           (raw_pointer_cast(tile.data()) - staged.image) / 8;
  };
  testing::internal::CaptureStdout();
  staged.a_descriptor = describe(local_tile(matrix, Shape<_64, _16>{}, make_coord(1, 1)));
  staged.b_descriptor = describe(local_tile(matrix, Shape<_128, _16>{}, make_coord(0, 2)));
  testing::internal::GetCapturedStdout();
  return staged;
}

void expect_product_layout(const StagedMatrix& staged, bool a_in_registers) {
  constexpr int threads = 128, sums = 64, fragment_word = sizeof staged.image / 4;
  const int transposed = staged.transposed;
  std::string body =
      with_mbarrier() + expect_bytes(sizeof staged.image) + load_range(sizeof staged.image) +
      fmt::format(
          ".reg .f32 %sum<64>; mad.wide.u32 %d2, %t, 16, %data;"
          "ld.global.v4.b32 {{%r0, %r1, %r2, %r3}}, [%d2+{}]; {} bar.sync 0;"
          "mov.u64 %d2, stage; shr.u64 %d2, %d2, 4; add.u64 %d0, %d2, {}; add.u64 %d1, %d2, {};"
          "wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {}, {};"
          "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
          4 * fragment_word, await_phase(0), staged.a_descriptor, staged.b_descriptor,
          numbered_registers("%sum", sums),
          a_in_registers ? fmt::format("{{%r0, %r1, %r2, %r3}}, %d1, 0, 1, 1, {}", transposed)
                         : fmt::format("%d0, %d1, 0, 1, 1, {0}, {0}", transposed));
  for (int sum = 0; sum < sums; ++sum)
    body += fmt::format("st.global.f32 [%mine+{}], %sum{};", 4 * threads * sum, sum);

  // CuTe's layouts map a thread and a value to a column-major index.
  PtxKernel kernel{.body = body, .threads = threads, .data = std::vector<uint32_t>(threads * sums)};
  std::memcpy(kernel.data.data(), staged.image, sizeof staged.image);
  std::vector<uint32_t> expected(threads * sums);
  for (int thread = 0; thread < threads; ++thread) {
    for (int value = 0; value < 8; ++value) {
      const int index = gmma::ALayout_64x16{}(thread, value);
      kernel.data[fragment_word + 4 * thread + value / 2] |=
          encode_float(staged.a(index % 64, index / 64), Type::f16) << value % 2 * 16;
    }
    for (int sum = 0; sum < sums; ++sum) {
      const int index = gmma::CLayout_64x128{}(thread, sum);
      int product = 0;
      for (int k = 0; k < 16; ++k) product += staged.a(index % 64, k) * staged.b(index / 64, k);
      expected[threads * sum + thread] = float_bits(product);
    }
  }
  EXPECT_TRUE(kernel.run() == expected)
      << "descriptor " << std::hex << staged.b_descriptor << ", transposed " << transposed
      << ", A in registers " << a_in_registers;
}

TEST(WarpgroupLayouts, WgmmaAgreesWithCute) {
  constexpr auto by_rows = gmma::Major::K, by_columns = gmma::Major::MN;
  for (const auto stage : {staged_by_cute<by_rows, gmma::Layout_K_INTER_Atom<uint16_t>>,
                           staged_by_cute<by_rows, gmma::Layout_K_SW32_Atom<uint16_t>>,
                           staged_by_cute<by_rows, gmma::Layout_K_SW64_Atom<uint16_t>>,
                           staged_by_cute<by_rows, gmma::Layout_K_SW128_Atom<uint16_t>>,
                           staged_by_cute<by_columns, gmma::Layout_MN_INTER_Atom<uint16_t>>,
                           staged_by_cute<by_columns, gmma::Layout_MN_SW32_Atom<uint16_t>>,
                           staged_by_cute<by_columns, gmma::Layout_MN_SW64_Atom<uint16_t>>,
                           staged_by_cute<by_columns, gmma::Layout_MN_SW128_Atom<uint16_t>>}) {
    const StagedMatrix staged = stage();
    expect_product_layout(staged, false);
    expect_product_layout(staged, true);
  }
}

/// An atom is 8 rows of its swizzle's width.
template <class Atom>
void expect_box_layout() {
  constexpr uint16_t width = cute::size<1>(Atom{}), words = 8 * width;
  alignas(1024) uint32_t image[words];
  auto box = cute::make_tensor(cute::make_smem_ptr(&image[0]), Atom{});
  for (uint32_t index = 0; index < words; ++index) box(index / width, index % width) = index;
  const BoxLoad load{.map = {.extents = {width, 8},
                             .strides = {4 * width},
                             .box = {width, 8},
                             .last_axis = 1,
                             .element_code = 2,
                             .swizzle_code = std::countr_zero(width / 4U)},
                     .words = per_thread([](uint32_t index) { return index; }, words)};
  EXPECT_EQ(load.run(), std::vector(image, image + words)) << "swizzle of " << 4 * width;
}

TEST(WarpgroupLayouts, TmaAgreesWithCute) {
  expect_box_layout<gmma::Layout_K_INTER_Atom<uint32_t>>();
  expect_box_layout<gmma::Layout_K_SW32_Atom<uint32_t>>();
  expect_box_layout<gmma::Layout_K_SW64_Atom<uint32_t>>();
  expect_box_layout<gmma::Layout_K_SW128_Atom<uint32_t>>();
}

}  // namespace
}  // namespace attnlab::emulator

#else

TEST(WarpgroupLayouts, AgreeWithCute) {
  GTEST_SKIP()
      << "needs CUDA's and CUTLASS's headers: set CUTLASS_INCLUDE_DIR to the folder above cute/";
}

#endif
