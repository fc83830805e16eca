// Divergence, calls, exchanges within a warp, barriers and the order of warps.
#include <gmock/gmock.h>

#include <set>

#include "tests/emulator/ptx_kernel.h"

namespace attnlab::emulator {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::StartsWith;

TEST(Divergence, EachLaneLoopsAsOftenAsItShould) {
  EXPECT_EQ(r0_after(R"(mov.u32 %r0, 0; mov.u32 %r1, 0;
      again: mul.lo.u32 %r2, %r1, 2; add.u32 %r0, %r0, %r2; add.u32 %r1, %r1, 1;
      setp.le.u32 %p0, %r1, %t; @%p0 bra again;)",
                     40),
            per_thread([](uint32_t t) { return t * (t + 1); }, 40));
}

TEST(Divergence, LanesMeetAgainWhereverTheBlocksLie) {
  // A cold arm after its join, and then a loop whose exit stands before its body.
  EXPECT_THAT(r0_after(R"(setp.lt.u32 %p0, %t, 5; @%p0 bra cold;
      join: activemask.b32 %r0; mov.u32 %r1, 0; bra loop;
      after: activemask.b32 %r2; and.b32 %r0, %r0, %r2; bra end;
      cold: bra join;
      loop: setp.eq.u32 %p0, %r1, %t; @%p0 bra after; add.u32 %r1, %r1, 1; bra loop;
      end:)"),
              Each(all_lanes));
}

TEST(Divergence, LanesOfOneWarpCanTakeTurnsAtALock) {
  PtxKernel kernel{.body = R"(
      spin: atom.global.cas.b32 %r0, [%data], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra spin;
      ld.global.u32 %r1, [%data+4]; add.u32 %r1, %r1, 1; st.global.u32 [%data+4], %r1;
      atom.global.exch.b32 %r0, [%data], 0;)",
                   .threads = 4};
  EXPECT_EQ(kernel.run()[1], 4);
}

TEST(Divergence, IndexedBranch) {
  EXPECT_EQ(r0_after(R"(and.b32 %r1, %t, 1; table: .branchtargets even, odd; brx.idx %r1, table;
      odd: mov.u32 %r0, 7; bra end; even: mov.u32 %r0, 4; end:)"),
            per_thread([](uint32_t t) { return t % 2 == 0 ? 4 : 7; }));
}

TEST(Divergence, AGuardedCallReturnsEarlyInSomeLanes) {
  PtxKernel kernel{
      .body = R"(.param .b32 in; .param .b32 out; st.param.b32 [in], %t; st.param.b32 [out], 99;
      setp.lt.u32 %p0, %t, 20; @%p0 call (out), at_most_9, (in);
      ld.param.b32 %r0, [out]; st.global.u32 [%mine], %r0;)",
      .declarations = R"(.func (.param .b32 y) at_most_9(.param .b32 x) {
      .reg .b32 v; .reg .pred small; ld.param.b32 v, [x]; st.param.b32 [y], v;
      setp.lt.u32 small, v, 9; @small ret; st.param.b32 [y], 9; ret; })"};
  EXPECT_EQ(kernel.run(), per_thread([](uint32_t t) { return t < 20 ? std::min(t, 9U) : 99; }));
}

TEST(WarpExchange, ShufflesStayWithinTheirSegments) {
  EXPECT_EQ(r0_after("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;"),
            per_thread([](uint32_t t) { return t ^ 5; }));
  EXPECT_EQ(r0_after("shfl.sync.up.b32 %r0, %t, 2, 0x1800, -1;"),
            per_thread([](uint32_t t) { return t % 8 < 2 ? t : t - 2; }));
  EXPECT_EQ(r0_after("shfl.sync.down.b32 %r0|%p0, %t, 3, 0x101F, -1; @!%p0 mov.u32 %r0, 99;"),
            per_thread([](uint32_t t) { return t % 16 < 13 ? t + 3 : 99; }));
  EXPECT_EQ(r0_after("mov.u32 %r0, %t; shfl.sync.idx.b32 %r0, %r0, 6, 0x1C1F, -1;"),
            per_thread([](uint32_t t) { return t / 4 * 4 + 2; }));
}

TEST(WarpExchange, ALaneThatIsGoneSuppliesPoison) {
  EXPECT_THAT(r0_after("shfl.sync.idx.b32 %r0, 1, 20, 31, -1;", 16), Each(UINT32_MAX));
}

TEST(WarpExchange, VotesMatchesAndReductionsKeepToTheirMask) {
  const std::string halves =
      "setp.lt.u32 %p0, %t, 16; selp.b32 %r1, 0xFFFF, 0xFFFF0000, %p0; setp.lt.u32 %p1, %t, 18;";
  const auto by_half = [](uint32_t low, uint32_t high) {
    return per_thread([=](uint32_t t) { return t < 16 ? low : high; });
  };
  EXPECT_EQ(r0_after(halves + "vote.sync.ballot.b32 %r0, %p1, %r1;"), by_half(0xFFFF, 0x30000));
  EXPECT_EQ(r0_after(halves + "vote.sync.all.pred %p2, %p1, %r1; selp.u32 %r0, 1, 0, %p2;"),
            by_half(1, 0));
  EXPECT_EQ(r0_after(halves + "vote.sync.any.pred %p2, !%p1, %r1; selp.u32 %r0, 1, 0, %p2;"),
            by_half(0, 1));
  EXPECT_EQ(r0_after(halves + "redux.sync.add.u32 %r0, %t, %r1;"), by_half(120, 376));
  EXPECT_EQ(r0_after(halves + "elect.sync %r0|%p2, %r1;"), by_half(0, 16));
  EXPECT_EQ(r0_after(halves + "match.any.sync.b32 %r0, %r1, -1;"), by_half(0xFFFF, 0xFFFF0000));
  EXPECT_THAT(r0_after("match.all.sync.b32 %r0, %t, -1;"), Each(0));
}

TEST(WarpExchange, ALaneMustBeInItsOwnMask) {
  EXPECT_THAT(PtxKernel{"shfl.sync.idx.b32 %r0, 1, 0, 31, 0xFF;"}.report(),
              StartsWith("illegal operand in test, block (0,0,0), thread (8,0,0), at test.cu:1"));
}

TEST(Barriers, ReductionsCoverAPartialLastWarp) {
  EXPECT_THAT(r0_after("setp.ge.u32 %p0, %t, 30; bar.red.popc.u32 %r0, 0, %p0;", 70), Each(40));
  EXPECT_THAT(
      r0_after("setp.lt.u32 %p0, %t, 70; bar.red.and.pred %p1, 0, %p0; selp.u32 %r0, 1, 0, %p1;",
               70),
      Each(1));
}

TEST(Barriers, AProducerArrivesAndAConsumerWaits) {
  EXPECT_EQ(r0_after(R"(mov.u32 %r0, 0; setp.ge.u32 %p0, %t, 32; @%p0 bra consume;
      st.shared.u32 [%slot], %t; bar.arrive 3, 64; bra end;
      consume: bar.sync 3, 64; ld.shared.u32 %r0, [%slot+-128];
      end:)",
                     64),
            per_thread([](uint32_t t) { return t < 32 ? 0 : t - 32; }, 64));
}

TEST(Barriers, OnlyUnalignedOnesMayBeReachedByDifferentInstructions) {
  const auto from_both_arms = [](const std::string& barrier) {
    return PtxKernel{
        fmt::format("setp.lt.u32 %p0, %t, 7; @%p0 bra arm; {0}; exit;\narm: {0};", barrier), 64}
        .report();
  };
  EXPECT_EQ(from_both_arms("barrier.sync 0"), "");
  EXPECT_EQ(from_both_arms("bar.warp.sync -1"), "");
  EXPECT_THAT(from_both_arms("bar.sync 0"),
              StartsWith("divergent barrier in test, block (0,0,0), thread (0,0,0), at test.cu:2"));
}

TEST(Barriers, AnEarlyExitIsAFaultUnlessAllowed) {
  for (const int leavers : {5, 32}) {
    PtxKernel kernel{fmt::format("st.shared.u32 [%slot], 1; setp.lt.u32 %p0, %t, {}; @%p0 exit; "
                                 "bar.sync 0; ld.shared.u32 %r0, [tile];",
                                 leavers),
                     64};
    EXPECT_THAT(kernel.report(),
                HasSubstr(fmt::format("{} of the block's threads exited", leavers)));
    kernel.settings.waivers.early_exit = true;
    EXPECT_EQ(kernel.report(), "");
  }
}

TEST(Barriers, MatrixInstructionsNeedAWholeWarp) {
  EXPECT_THAT((PtxKernel{"movmatrix.sync.aligned.m8n8.trans.b16 %r0, %t;", 20}.report()),
              HasSubstr("needs all 32 lanes"));
}

TEST(Scheduler, TheSeedFixesTheOrderOfWarps) {
  const auto arrivals = [](uint64_t seed) {
    return PtxKernel{.body = "atom.global.add.u32 %r0, [%data+512], 1; st.global.u32 [%mine], %r0;",
                     .threads = 128,
                     .data = std::vector<uint32_t>(129),
                     .settings = {.seed = seed}}
        .run();
  };
  std::set<std::vector<uint32_t>> orders;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    EXPECT_EQ(arrivals(seed), arrivals(seed));
    orders.insert(arrivals(seed));
  }
  EXPECT_GE(orders.size(), 8);
}

TEST(Scheduler, TheInstructionLimitIsPerBlock) {
  PtxKernel kernel{
      .body =
          "mov.u32 %r0, 0; again: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 100; @%p0 bra again;",
      .blocks = 10,
      .settings = {.instruction_limit = 307}};
  EXPECT_EQ(kernel.report(), "");
  EXPECT_EQ(kernel.counters.instructions, 3070);
  kernel.settings.instruction_limit = 306;
  EXPECT_THAT(kernel.report(), StartsWith("instruction limit"));
}

TEST(Scheduler, AStoreToANewPlaceRenewsTheInstructionLimit) {
  for (const int step : {4, 0}) {
    PtxKernel kernel{
        .body = fmt::format(
            "mov.u32 %r0, 0; again: st.global.u32 [%data], %r0; add.u64 %data, %data, {};"
            "add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 100; @%p0 bra again;",
            step),
        .threads = 1,
        .data = std::vector<uint32_t>(100),
        .settings = {.instruction_limit = 20}};
    EXPECT_EQ(kernel.report().starts_with("instruction limit"), step == 0) << kernel.report();
  }
}

TEST(NamedBarriers, KeepToTheirRules) {
  const auto report = [](const std::string& body) {
    return PtxKernel{.body = "setp.lt.u32 %p0, %t, 32;" + body, .threads = 64}.report();
  };
  EXPECT_THAT(report("@%p0 bar.arrive 1, 64; @%p0 bar.arrive 1, 64; bar.sync 0;"),
              HasSubstr("a second time"));
  EXPECT_THAT(report("@%p0 bar.sync 1, 64; @!%p0 bar.sync 1, 64;"), HasSubstr("without .aligned"));
  EXPECT_EQ(report("@%p0 barrier.sync 1, 64; @!%p0 barrier.sync 1, 64;"), "");
  EXPECT_EQ(report("@%p0 exit; bar.sync 1, 64;"), "");
  EXPECT_THAT(report("bar.sync 1, 96;"), HasSubstr("has 64 of 96 threads"));
}

TEST(NamedBarriers, CountBothArrivalsOfAWarpWhereThatIsWaived) {
  PtxKernel kernel{.body =
                       "setp.lt.u32 %p0, %t, 32; @%p0 bar.arrive 1, 64;\n"
                       "@%p0 bar.sync 1, 64;\n"
                       "bar.sync 0;",
                   .threads = 64};
  EXPECT_THAT(kernel.report(), HasSubstr("a second time"));
  add_waiver(kernel.settings.waivers, "test.cu:2");
  EXPECT_EQ(kernel.report(), "");
}

}  // namespace
}  // namespace attnlab::emulator
