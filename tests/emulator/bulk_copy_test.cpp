// `mbarrier` and TMA: what they do, and a planted fault for each rule.
#include <gmock/gmock.h>

#include "tests/emulator/hopper_ptx.h"

namespace attnlab::emulator {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::StartsWith;

/// Of two warps, which must not depend on their order.
std::string bulk_report(const std::string& body, int arrivals = 1) {
  PtxKernel kernel{.body = with_mbarrier(arrivals) + body, .threads = 64};
  std::string report = kernel.report();
  for (kernel.settings.seed = 1; kernel.settings.seed < 8; ++kernel.settings.seed)
    EXPECT_EQ(kernel.report().empty(), report.empty()) << body;
  return report;
}

const std::string arrive_at_full = "mbarrier.arrive.shared.b64 _, [full];";
const std::string read_stage = "ld.shared.u32 %r0, [stage+128];";

TEST(Mbarrier, OrdersWhatCameBeforeTheArrivals) {
  const std::string write = "st.shared.u32 [%slot], %t;";
  const std::string read =
      "xor.b32 %r1, %t, 32; mov.u32 %r2, tile; mad.lo.u32 %r1, %r1, 4, %r2; ld.shared.u32 %r0, "
      "[%r1];";
  EXPECT_EQ(r0_after(with_mbarrier(64) + write + arrive_at_full + await_phase(0) + read, 64),
            per_thread([](uint32_t t) { return t ^ 32; }, 64));
  EXPECT_THAT(bulk_report(arrive_at_full + write + await_phase(0) + read, 64),
              StartsWith("shared-memory race"));
  EXPECT_THAT(
      bulk_report(
          write + "mbarrier.arrive.relaxed.cta.shared.b64 _, [full];" + await_phase(0) + read, 64),
      StartsWith("shared-memory race"));
}

TEST(Mbarrier, ATestOfAnUnfinishedPhaseFailsAndGoesOn) {
  const std::string test = "mbarrier.test_wait.shared.b64 %p0, [full], %d0;";
  EXPECT_THAT(
      r0_after(with_mbarrier(64) + "mbarrier.arrive.shared.b64 %d0, [full];" + test +
               "selp.u32 %r0, 10, 20, %p0;" + arrive_at_full + test + "@%p0 add.u32 %r0, %r0, 1;"),
      Each(21));
}

TEST(Mbarrier, AWaitWhoseResultIsIgnoredProtectsNothing) {
  PtxKernel kernel{.body = with_mbarrier() + expect_bytes(256) + load_range(256) +
                           "mbarrier.try_wait.parity.shared.b64 %p0, [full], 0;" + read_stage,
                   .threads = 256};
  EXPECT_THAT(kernel.report(),
              testing::AnyOf(StartsWith("shared-memory race"), StartsWith("copy in flight")));
}

TEST(Mbarrier, MisuseIsAFault) {
  const std::pair<std::string, std::string> faults[] = {
      {"mbarrier.arrive.shared.b64 _, [stage];", "no initialised mbarrier"},
      {"@%p7 mbarrier.inval.shared.b64 [full]; bar.sync 0;" + arrive_at_full, "no initialised"},
      {"@%p7 st.shared.u32 [full], 0; bar.sync 0;" + arrive_at_full, "no initialised mbarrier"},
      {"@%p7 mbarrier.init.shared.b64 [stage], 0;", "a count is from 1"},
      {"@%p7 mbarrier.arrive.shared.b64 _, [full], 2;", "an arrival that counts for 2"},
      {arrive_at_full, "before anyone has waited for the last phase"},
      {"@%p7 mbarrier.arrive.noComplete.shared.b64 _, [full], 1;", ".noComplete ends the phase"},
      {expect_bytes(1 << 20), "2^20 bytes or more"},
      {expect_bytes(128) + load_range(256), "more bytes than were expected"},
  };
  for (const auto& [body, reason] : faults)
    EXPECT_THAT(bulk_report(body), AllOf(StartsWith("mbarrier misuse"), HasSubstr(reason)));
}

TEST(Mbarrier, ADeadlockSaysWhatIsLacking) {
  EXPECT_THAT(bulk_report(arrive_at_full + await_phase(0), 65),
              AllOf(StartsWith("deadlock"), HasSubstr("lacks 1 of 65 arrivals and 0 bytes")));
  EXPECT_THAT(bulk_report(expect_bytes(272) + load_range(256) + await_phase(0)),
              AllOf(StartsWith("deadlock"), HasSubstr("lacks 0 of 1 arrivals and 16 bytes")));
}

TEST(BulkCopy, IsInFlightUntilItsPhaseIsWaitedFor) {
  const std::string load = expect_bytes(256) + load_range(256);
  EXPECT_EQ(bulk_report(load + await_phase(0) + read_stage), "");
  EXPECT_EQ(bulk_report(load + "@!%p7 bra on;" + await_phase(0) + "on: bar.sync 0;" + read_stage),
            "");
  const std::string too_early[] = {
      load + "bar.sync 0;" + read_stage,
      await_phase(1) + "bar.sync 0;" + load + "bar.sync 0;" + read_stage,
      expect_bytes(128) + load_range(128) + load_range(128, 128) + "bar.sync 0;" + await_phase(0) +
          read_stage};
  for (const std::string& body : too_early) {
    EXPECT_THAT(bulk_report(body),
                AllOf(StartsWith("copy in flight"), HasSubstr("before the wait")));
  }
  EXPECT_THAT(bulk_report(load), AllOf(StartsWith("copy in flight"), HasSubstr("block has ended")));
}

TEST(BulkCopy, MustNotRefillAStageThatIsStillRead) {
  const std::string load = expect_bytes(256) + load_range(256);
  const std::string first_round = load + await_phase(0) + "bar.sync 0;" + read_stage;
  EXPECT_EQ(bulk_report(first_round + "bar.sync 0;" + load + await_phase(1)), "");
  EXPECT_THAT(bulk_report(first_round + load + await_phase(1)),
              testing::AnyOf(StartsWith("shared-memory race"), StartsWith("copy in flight")));
}

const std::string write_stage =
    "mov.u32 %r1, stage; mad.lo.u32 %r1, %t, 4, %r1; st.shared.u32 [%r1], %t;";
const std::string store_stage =
    "@%p7 cp.async.bulk.global.shared::cta.bulk_group [%data], [stage], 256;"
    "cp.async.bulk.commit_group;";
const std::string await_stores = "cp.async.bulk.wait_group.read 0;";

TEST(BulkCopy, AStoreNeedsAProxyFenceFromEachWriter) {
  PtxKernel kernel{.body = with_mbarrier() + write_stage + "fence.proxy.async; bar.sync 0;" +
                           store_stage + await_stores,
                   .threads = 64};
  EXPECT_EQ(kernel.run(), per_thread([](uint32_t t) { return t; }, 64));
  EXPECT_EQ(kernel.counters.sectors_written, 8);
  for (const std::string& before :
       {write_stage, "fence.proxy.async;" + write_stage, write_stage + "@%p7 fence.proxy.async;",
        write_stage + "fence.proxy.async.global;"}) {
    EXPECT_THAT(bulk_report(fmt::format("{} bar.sync 0; {} {}", before, store_stage, await_stores)),
                AllOf(StartsWith("missing fence"), HasSubstr("no fence.proxy.async")));
  }
}

TEST(BulkCopy, AStoreKeepsItsSourceUntilItsGroupIsWaitedFor) {
  const auto overwrite_after = [](const char* wait) {
    return bulk_report(store_stage + wait + "bar.sync 0;" + write_stage);
  };
  EXPECT_EQ(overwrite_after("cp.async.bulk.wait_group 0;"), "");
  EXPECT_THAT(overwrite_after("cp.async.bulk.wait_group 1;"), StartsWith("copy in flight"));
}

TEST(BulkCopy, BoundsAndAlignmentAreExact) {
  EXPECT_THAT(bulk_report(load_range(272)), StartsWith("out-of-bounds"));
  EXPECT_THAT(bulk_report(load_range(24)), StartsWith("misaligned"));
  EXPECT_THAT(bulk_report(load_range(16, 8)), StartsWith("misaligned"));
}

/// Of 5 rows of 10 words, 12 apart, in which each word holds its own index and 1.
BoxLoad small_box(int x, int y) {
  return {.map = {.extents = {10, 5},
                  .strides = {48},
                  .box = {8, 4},
                  .last_axis = 1,
                  .element_code = 2},
          .words = per_thread([](uint32_t index) { return index + 1; }, 58),
          .x = x,
          .y = y};
}

TEST(TensorCopy, WhatLiesOutsideTheTensorComesAsZeros) {
  for (const auto& corner : {std::pair(0, 0), {4, 3}, {-4, -1}, {0, -100}}) {
    const auto word = [&](int index) {
      const int x = corner.first + index % 8, y = corner.second + index / 8;
      return x >= 0 && x < 10 && y >= 0 && y < 5 ? 12 * y + x + 1 : 0;
    };
    EXPECT_EQ(small_box(corner.first, corner.second).run(), per_thread(word));
  }
}

TEST(TensorCopy, BadOperandsAreFaults) {
  const auto report_after = [](auto change) {
    BoxLoad load = small_box(0, 2);
    change(load);
    return load.kernel().report();
  };
  EXPECT_THAT(report_after([](BoxLoad& load) { load.x = 1; }), StartsWith("misaligned"));
  EXPECT_THAT(report_after([](BoxLoad& load) { load.stage_offset = 64; }),
              StartsWith("misaligned"));
  EXPECT_THAT(report_after([](BoxLoad& load) { load.stage_offset = 16384; }),
              StartsWith("out-of-bounds"));
  EXPECT_THAT(report_after([](BoxLoad& load) { load.map.extents[1] = 6; }),
              StartsWith("out-of-bounds"));
  EXPECT_THAT(report_after([](BoxLoad& load) { load.map.last_axis = 2; }),
              HasSubstr("no tensor map"));
  EXPECT_THAT(report_after([](BoxLoad& load) { load.map.extents = {}; }),
              HasSubstr("no tensor map"));
}

TEST(Mbarrier, BytesMayComeBeforeTheyAreExpected) {
  EXPECT_EQ(bulk_report(load_range(128) + "@%p7 " + arrive_at_full +
                        "@%p7 mbarrier.expect_tx.shared.b64 [full], 128;" + await_phase(0)),
            "");
}

TEST(BulkCopy, ReducesIntoGlobalMemoryWithoutARace) {
  PtxKernel kernel{
      .body =
          "cvt.rn.f32.u32 %r0, %t; st.shared.u32 [%slot], %r0; fence.proxy.async;"
          "bar.sync 0; setp.eq.u32 %p0, %t, 0; @!%p0 exit;"
          "cp.async.bulk.prefetch.L2.global [%data+4096], 16;"
          "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%data], [tile], 128;"
          "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;",
      .blocks = 3};
  EXPECT_EQ(kernel.run(),
            per_thread([](uint32_t t) { return std::bit_cast<uint32_t>(3 * float(t)); }));
}

}  // namespace
}  // namespace attnlab::emulator
