// The matrix instructions against CuTe's statement of which thread holds which element. A product
// that comes out right proves little alone: one mistake made in a load and in a multiply cancels.
#include <gtest/gtest.h>

#ifdef ATTNLAB_HAS_CUTE

// clang-format off
#include <cute/layout.hpp>
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/copy_traits_sm90.hpp>
#include <cute/atom/mma_traits_sm80.hpp>
#include <cute/atom/mma_traits_sm89.hpp>
// clang-format on

#include <random>

#include "emulator/instructions/float_formats.h"
#include "tests/emulator/ptx_kernel.h"

namespace attnlab::emulator {
namespace {

std::string register_list(size_t first, size_t count) {
  std::string list = fmt::format("{{%r{}", first);
  for (size_t index = 1; index < count; ++index) list += fmt::format(", %r{}", first + index);
  return list + "}";
}

/// `Layout` maps a lane and a value to an index in the matrix.
template <class Layout, class Element>
Rows scatter(int bits, Element element) {
  const int values = cute::size<1>(Layout{});
  Rows rows(values * bits / 32);
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int value = 0; value < values; ++value) {
      rows[value * bits / 32][lane] |= element(Layout{}(lane, value)) << value * bits % 32;
    }
  }
  return rows;
}

template <class Layout>
Rows fragment_of(const std::vector<int>& matrix, Type type) {
  return scatter<Layout>(bit_width(type),
                         [&](int index) { return encode_float(matrix[index], type); });
}

/// Small integers, whose products and sums are exact in every format.
std::vector<int> small_integers(int count) {
  static std::minstd_rand random;
  std::vector<int> values(count);
  for (int& value : values) value = int(random() % 13) - 6;
  return values;
}

template <class Operation>
void expect_mma_layout(const char* input_name, const char* output_name) {
  using Traits = cute::MMA_Traits<Operation>;
  const int depth = cute::get<2>(typename Traits::Shape_MNK{});
  const Type input = type_named(input_name).value_or(Type::b8),
             output = type_named(output_name).value_or(Type::b8);
  // Column-major, as CuTe counts: (m, k), (n, k) and (m, n).
  const std::vector<int> a = small_integers(16 * depth), b = small_integers(8 * depth),
                         c = small_integers(16 * 8);
  std::vector<int> d = c;
  for (int index = 0; index < 16 * 8; ++index) {
    for (int k = 0; k < depth; ++k) d[index] += a[index % 16 + 16 * k] * b[index / 16 + 8 * k];
  }

  Rows rows;
  std::vector<std::string> lists;
  for (const Rows& fragment : {fragment_of<typename Traits::CLayout>(c, output),
                               fragment_of<typename Traits::ALayout>(a, input),
                               fragment_of<typename Traits::BLayout>(b, input)}) {
    lists.push_back(register_list(rows.size(), fragment.size()));
    rows.insert(rows.end(), fragment.begin(), fragment.end());
  }
  const std::string statement =
      fmt::format("mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{2}.{1} {3}, {4}, {5}, {3};", depth,
                  output_name, input_name, lists[0], lists[1], lists[2]);
  const Rows expected = fragment_of<typename Traits::CLayout>(d, output);
  rows = rows_after(statement, rows);
  rows.resize(expected.size());
  EXPECT_EQ(rows, expected) << statement;
}

TEST(FragmentLayouts, MmaAgreesWithCute) {
  expect_mma_layout<cute::SM80_16x8x16_F32F16F16F32_TN>("f16", "f32");
  expect_mma_layout<cute::SM80_16x8x16_F16F16F16F16_TN>("f16", "f16");
  expect_mma_layout<cute::SM80_16x8x16_F32BF16BF16F32_TN>("bf16", "f32");
  expect_mma_layout<cute::SM80_16x8x8_F32F16F16F32_TN>("f16", "f32");
  expect_mma_layout<cute::SM80_16x8x8_F32BF16BF16F32_TN>("bf16", "f32");
  expect_mma_layout<cute::SM80_16x8x8_F32TF32TF32F32_TN>("tf32", "f32");
  expect_mma_layout<cute::SM80_16x8x4_F32TF32TF32F32_TN>("tf32", "f32");
  expect_mma_layout<cute::SM89_16x8x32_F32E4M3E4M3F32_TN>("e4m3", "f32");
  expect_mma_layout<cute::SM89_16x8x32_F32E5M2E5M2F32_TN>("e5m2", "f32");
}

/// A copy's layouts map a lane and a bit to the index of a bit. Each element holds its own index.
template <class Layout>
Rows numbered_elements() {
  return scatter<Layout>(1, [](int bit) { return uint32_t(bit / 16 >> bit % 16 & 1); });
}

// Lane n's row of shared memory, at %r31, holds its %r0 to %r3.
const std::string find_own_row = "mov.u32 %r31, tile; mad.lo.u32 %r31, %t, 16, %r31;";

template <class Operation>
void expect_load_layout(const char* form) {
  using Traits = cute::Copy_Traits<Operation>;
  const Rows expected = numbered_elements<typename Traits::DstLayout>();
  Rows rows = rows_after(
      fmt::format("{} st.shared.v4.b32 [%r31], {}; bar.warp.sync -1; "
                  "ldmatrix.sync.aligned.m8n8.{}.shared.b16 {}, [%r31];",
                  find_own_row, register_list(0, 4), form, register_list(0, expected.size())),
      numbered_elements<typename Traits::SrcLayout>());
  rows.resize(expected.size());
  EXPECT_EQ(rows, expected) << "ldmatrix " << form;
}

template <class Operation>
void expect_store_layout(const char* form) {
  using Traits = cute::Copy_Traits<Operation>;
  Rows rows = numbered_elements<typename Traits::SrcLayout>();
  const size_t count = rows.size();
  rows.resize(4);
  rows = rows_after(
      fmt::format(
          "{} stmatrix.sync.aligned.m8n8.{}.shared.b16 [%r31], {}; ld.shared.v4.b32 {}, [%r31];",
          find_own_row, form, register_list(0, count), register_list(0, 4)),
      rows);
  const Rows expected = numbered_elements<typename Traits::DstLayout>();
  for (size_t lane = 0; lane < warp_size; ++lane) {
    for (size_t word = 0; word < 4; ++word) {
      EXPECT_EQ(rows[word][lane], lane < 8 * count ? expected[word][lane] : UINT32_MAX)
          << "stmatrix " << form;
    }
  }
}

TEST(FragmentLayouts, LdmatrixAgreesWithCute) {
  expect_load_layout<cute::SM75_U32x1_LDSM_N>("x1");
  expect_load_layout<cute::SM75_U32x2_LDSM_N>("x2");
  expect_load_layout<cute::SM75_U32x4_LDSM_N>("x4");
  expect_load_layout<cute::SM75_U16x2_LDSM_T>("x1.trans");
  expect_load_layout<cute::SM75_U16x4_LDSM_T>("x2.trans");
  expect_load_layout<cute::SM75_U16x8_LDSM_T>("x4.trans");
}

TEST(FragmentLayouts, StmatrixAgreesWithCute) {
  expect_store_layout<cute::SM90_U32x1_STSM_N>("x1");
  expect_store_layout<cute::SM90_U32x2_STSM_N>("x2");
  expect_store_layout<cute::SM90_U32x4_STSM_N>("x4");
  expect_store_layout<cute::SM90_U16x2_STSM_T>("x1.trans");
  expect_store_layout<cute::SM90_U16x4_STSM_T>("x2.trans");
  expect_store_layout<cute::SM90_U16x8_STSM_T>("x4.trans");
}

}  // namespace
}  // namespace attnlab::emulator

#else

TEST(FragmentLayouts, AgreeWithCute) {
  GTEST_SKIP()
      << "needs CUDA's and CUTLASS's headers: set CUTLASS_INCLUDE_DIR to the folder above cute/";
}

#endif
