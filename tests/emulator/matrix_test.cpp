#include <gtest/gtest.h>

#include "emulator/instructions/float_formats.h"
#include "tests/emulator/ptx_kernel.h"

namespace attnlab::emulator {
namespace {

TEST(Matrices, CopyLoadAndMultiplyGiveTheProduct) {
  // Row-major A (16 x 16), then B (16 x 8) with rows padded to 16, in bf16.
  const auto element = [](uint32_t index) { return float(index * index % 17) - 8; };
  PtxKernel kernel{
      .body = R"(mov.u32 %r20, tile; mad.lo.u32 %r21, %t, 16, %r20; mad.wide.u32 %d0, %t, 16, %data;
      cp.async.cg.shared.global [%r21], [%d0], 16; cp.async.cg.shared.global [%r21+512], [%d0+512], 16;
      cp.async.wait_all; bar.sync 0;
      rem.u32 %r22, %t, 16; mad.lo.u32 %r22, %r22, 32, %r20; and.b32 %r23, %t, 16; add.u32 %r23, %r23, %r22;
      ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0, %r1, %r2, %r3}, [%r23];
      ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r4, %r5}, [%r22+512];
      mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%r0, %r1, %r2, %r3}, {%r0, %r1, %r2, %r3}, {%r4, %r5}, {0.5, 0.5, 0.5, 0.5};
      mad.wide.u32 %d0, %t, 8, %data; st.global.v2.f32 [%d0], {%r0, %r1}; st.global.v2.f32 [%d0+256], {%r2, %r3};)",
      .data = per_thread(
          [&](uint32_t word) {
            return pack_pair<Bfloat>(element(2 * word), element(2 * word + 1));
          },
          256)};
  const std::vector<uint32_t> product = kernel.run();
  for (uint32_t index = 0; index < 16 * 8; ++index) {
    float expected = 0.5;
    for (uint32_t k = 0; k < 16; ++k)
      expected += element(index / 8 * 16 + k) * element(256 + 16 * k + index % 8);
    EXPECT_EQ(bits_float(product[index]), expected) << index;
  }
  EXPECT_EQ(kernel.counters.mma_instructions, 1);
  // Rows 32 bytes apart put two in each bank, once for each of the six matrices.
  EXPECT_EQ(kernel.counters.bank_conflicts, 6);
}

TEST(Matrices, MoveTransposes) {
  EXPECT_EQ(
      r0_after(
          "mad.lo.u32 %r0, %t, 0x20002, 0x10000; movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r0;"),
      per_thread([](uint32_t t) { return (t % 4 * 16 + t / 4) * 0x10001 + 0x80000; }));
}

}  // namespace
}  // namespace attnlab::emulator
