// `wgmma` and `setmaxnreg`, with a planted fault for each rule. Layouts have a test of their own.
#include <gmock/gmock.h>

#include "emulator/instructions/float_formats.h"
#include "tests/emulator/hopper_ptx.h"

namespace attnlab::emulator {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::StartsWith;

/// Sets %r0-3 to 1 and %r8-11 to pairs of 2, and has %d0 describe one core of 3s, again and again.
std::string with_operands(const char* proxy_fence = "fence.proxy.async;") {
  std::string body = fmt::format(
      "st.shared.u32 [%slot], 0x42004200; {} bar.sync 0;"
      "mov.u64 %d0, tile; shr.u64 %d0, %d0, 4;",
      proxy_fence);
  for (int index = 0; index < 4; ++index)
    body += fmt::format("mov.f32 %r{}, 1.0; mov.b32 %r{}, 0x40004000;", index, index + 8);
  return body;
}

const std::string product_fence = "wgmma.fence.sync.aligned;";
const std::string product_opcode = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16";
const std::string one_product =
    product_opcode + " {%r0, %r1, %r2, %r3}, {%r8, %r9, %r10, %r11}, %d0, 1, 1, 1, 0;";
const std::string product_commit = "wgmma.commit_group.sync.aligned;";
const std::string product_wait = "wgmma.wait_group.sync.aligned 0;";
const std::string started_product = product_fence + one_product + product_commit;

std::string product_report(const std::string& body, uint32_t threads = 128) {
  return PtxKernel{.body = with_operands() + body, .threads = threads}.report();
}

TEST(Wgmma, AddsOverwritesAndNegates) {
  const auto sum = [](const std::string& operands) {
    return r0_after(with_operands() + product_fence + product_opcode + " {%r0, %r1, %r2, %r3}," +
                        operands + product_commit + product_wait,
                    128);
  };
  EXPECT_THAT(sum("{%r8, %r9, %r10, %r11}, %d0, 1, 1, 1, 0;"), Each(float_bits(1 + 16 * 2 * 3)));
  EXPECT_THAT(sum("%d0, %d0, 0, 1, 1, 0, 0;"), Each(float_bits(16 * 3 * 3)));
  EXPECT_THAT(sum("%d0, %d0, 1, -1, 1, 1, 1;"), Each(float_bits(1 - 16 * 3 * 3)));
}

TEST(Wgmma, ItsRegistersAreInUseUntilItsGroupIsWaitedFor) {
  const std::string read = "st.global.u32 [%mine], %r0;";
  const std::string wait_for_older = "wgmma.wait_group.sync.aligned 1;";
  EXPECT_EQ(product_report(started_product + product_commit + wait_for_older + read), "");
  EXPECT_EQ(product_report(started_product + one_product + product_commit + product_wait), "");
  const std::pair<std::string, std::string> faults[] = {
      {started_product + read, "read of an accumulator"},
      {started_product + wait_for_older + read, "read of an accumulator"},
      {product_fence + one_product + product_wait + read, "read of an accumulator"},
      {started_product + "mov.b32 %r5, %r0; add.f32 %r6, %r5, %r5;", "read of an accumulator"},
      {started_product + "add.u32 %r1, %t, 1;", "write of an accumulator"},
      {started_product + "add.u32 %r9, %t, 1;", "write of an operand's register"},
      {started_product + product_opcode +
           " {%r4, %r5, %r6, %r7}, {%r0, %r1, %r2, %r3}, %d0, 0, 1, 1, 0;",
       "other use of an accumulator"},
  };
  for (const auto& [body, reason] : faults)
    EXPECT_THAT(product_report(body), AllOf(StartsWith("wgmma in flight"), HasSubstr(reason)));
}

TEST(Wgmma, ItsSharedMemoryIsInUseUntilItsGroupIsWaitedFor) {
  const std::string overwrite = "bar.sync 0; st.shared.u32 [%slot], 0;";
  EXPECT_EQ(product_report(started_product + product_wait + overwrite), "");
  EXPECT_THAT(product_report(started_product + overwrite), StartsWith("wgmma in flight"));
}

TEST(Wgmma, DoesNotSeeACopyThatNobodyHasWaitedFor) {
  const std::string load = with_mbarrier() + expect_bytes(128) + load_range(128) +
                           "bar.sync 0; mov.u64 %d0, stage; shr.u64 %d0, %d0, 4;";
  EXPECT_EQ(product_report(load + await_phase(0) + started_product + product_wait), "");
  EXPECT_THAT(product_report(load + started_product), StartsWith("copy in flight"));
}

TEST(Wgmma, NeedsItsFences) {
  const auto missing = [](const char* reason) {
    return AllOf(StartsWith("missing fence"), HasSubstr(reason));
  };
  EXPECT_THAT(product_report(one_product), missing("before the first wgmma.fence"));
  EXPECT_THAT(product_report(product_fence + "add.f32 %r0, %r0, %r0;" + one_product),
              missing("no wgmma.fence since its write"));
  EXPECT_THAT(product_report(product_fence + "add.u32 %r8, %r8, 1;" + one_product),
              missing("no wgmma.fence since its write"));
  EXPECT_THAT((PtxKernel{.body = with_operands("") + started_product, .threads = 128}.report()),
              missing("no fence.proxy.async"));
}

TEST(Wgmma, NeedsAWholeWarpgroupOfOneMind) {
  const std::string first_warp = "setp.lt.u32 %p0, %t, 32;" + product_fence;
  EXPECT_THAT(product_report(started_product, 96), HasSubstr("only 3 of a warpgroup's 4 warps"));
  EXPECT_THAT(product_report(first_warp + "@%p0 " + one_product + "@!%p0 " + one_product),
              AllOf(StartsWith("divergent barrier"), HasSubstr("another wgmma")));
  EXPECT_THAT(product_report(first_warp + "@%p0 add.u64 %d0, %d0, 1;" + one_product),
              HasSubstr("disagrees on a matrix descriptor"));
  EXPECT_THAT(product_report("add.u64 %d0, %d0, 60;" + started_product),
              StartsWith("out-of-bounds"));
}

TEST(SetMaxRegisters, TheBlockOnlyHasWhatItWasLaunchedWith) {
  const auto report = [](int givers, int kept, int claimed) {
    return PtxKernel{.body = fmt::format("setp.lt.u32 %p0, %t, {};"
                                         "@%p0 setmaxnreg.dec.sync.aligned.u32 {};"
                                         "@!%p0 setmaxnreg.inc.sync.aligned.u32 {};",
                                         givers, kept, claimed),
                     .threads = 384,
                     .registers = 168}
        .report();
  };
  EXPECT_EQ(report(128, 40, 232), "");
  EXPECT_THAT(report(128, 40, 240), AllOf(StartsWith("deadlock"), HasSubstr("more registers")));
  EXPECT_THAT(report(128, 176, 168), HasSubstr("setmaxnreg.dec from 168 registers to 176"));
  EXPECT_THAT(report(128, 40, 160), HasSubstr("setmaxnreg.inc from 168 registers to 160"));
  EXPECT_THAT(report(128, 36, 232), HasSubstr("a multiple of 8"));
  EXPECT_THAT(report(160, 40, 232),
              AllOf(StartsWith("divergent barrier"), HasSubstr("setmaxnreg")));
}

TEST(SetMaxRegisters, NeedsABarrierBetweenTwo) {
  const auto with = [](const std::string& between) {
    return PtxKernel{.body = "setmaxnreg.dec.sync.aligned.u32 40;" + between +
                             "setmaxnreg.inc.sync.aligned.u32 64;",
                     .threads = 128}
        .report();
  };
  EXPECT_EQ(with("bar.sync 0;"), "");
  EXPECT_THAT(with(""), HasSubstr("no barrier for the warpgroup"));
}

TEST(Wgmma, ItsFenceCommitAndWaitNeedTheWholeWarpgroup) {
  const std::string whole = started_product + product_wait;
  for (const std::string& extra : {product_fence, product_commit, product_wait}) {
    const std::string all_but_one_warp = "setp.ge.u32 %p0, %t, 32; @%p0 " + extra;
    EXPECT_THAT(product_report(whole + all_but_one_warp),
                AllOf(StartsWith("divergent barrier"), HasSubstr("not all 4 warps")));
    EXPECT_THAT(product_report(all_but_one_warp + whole), StartsWith("divergent barrier"));
  }
}

TEST(Wgmma, MayRunAcrossALoopsBackEdge) {
  std::string fresh_operands;
  for (int index = 20; index < 24; ++index)
    fresh_operands += fmt::format("or.b32 %r{}, %r8, 0;", index);
  EXPECT_EQ(
      product_report("mov.u32 %r12, 0; again: add.u32 %r13, %r12, 1; add.u32 %r12, %r13, 0;" +
                     product_wait + fresh_operands + product_fence + product_opcode +
                     " {%r0, %r1, %r2, %r3}, {%r20, %r21, %r22, %r23}, %d0, 1, 1, 1, 0;" +
                     product_commit + "setp.lt.u32 %p0, %r12, 3; @%p0 bra again;" + product_wait),
      "");
}

TEST(Wgmma, SumsIntoHalvesAndIntegers) {
  const auto sum = [](const std::string& start, const std::string& product) {
    return r0_after(with_operands() + start + product_fence + "wgmma.mma_async.sync.aligned." +
                        product + product_commit + product_wait,
                    128);
  };
  EXPECT_THAT(
      sum("mov.b32 %r0, 0x40003C00;", "m64n8k16.f16.f16.f16 {%r0, %r1}, %d0, %d0, 1, 1, 1, 0, 0;"),
      Each(pack_pair<Half>(1 + 16 * 9, 2 + 16 * 9)));
  // Half of B's bytes are 0x42, and the rest 0.
  const std::string operands = " {%r0, %r1, %r2, %r3}, {%r8, %r8, %r8, %r8}, %d0, 1;";
  const std::string start = "mov.b32 %r8, 0xFE00FE00; mov.b32 %r0, 0x7FFFFFF0;";
  EXPECT_THAT(sum(start, "m64n8k32.s32.s8.s8" + operands), Each(0x7FFFFFF0 - 16 * 2 * 0x42));
  EXPECT_THAT(sum(start, "m64n8k32.s32.u8.s8" + operands), Each(0x7FFFFFF0U + 16 * 254 * 0x42));
  EXPECT_THAT(sum(start, "m64n8k32.s32.u8.s8.satfinite" + operands), Each(INT32_MAX));
}

TEST(Wgmma, ABaseOffsetMovesTheSwizzlesPattern) {
  const auto sum_from = [](uint64_t rows) {
    return r0_after(
        with_mbarrier() + with_operands() +
            fmt::format(
                "mov.u32 %r4, stage; add.u32 %r4, %r4, {}; cvt.u64.u32 %d0, %r4;"
                "mad.lo.u32 %r4, %t, 8, %r4; cvt.rn.f16.u32 %h0, %t;"
                "st.shared.v4.b16 [%r4], {{%h0, %h0, %h0, %h0}}; fence.proxy.async; bar.sync 0;"
                "shr.u64 %d0, %d0, 4; or.b64 %d0, %d0, {};",
                128 * rows, uint64_t{1} << 62 | rows << 49) +
            started_product + product_wait,
        128);
  };
  EXPECT_EQ(sum_from(3), sum_from(0));
}

}  // namespace
}  // namespace attnlab::emulator
