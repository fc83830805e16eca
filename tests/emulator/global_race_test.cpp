// Races in global memory, and that the host's threads change nothing.
#include <gmock/gmock.h>

#include "tests/emulator/ptx_kernel.h"

namespace attnlab::emulator {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

/// Sets %r9 to the block's number, %p1 in its first thread, and %p2 in the first of its second
/// warp.
const std::string roles = "mov.u32 %r9, %ctaid.x; setp.eq.u32 %p1, %t, 0; setp.eq.u32 %p2, %t, 32;";

std::vector<std::string> grid_faults(const std::string& body, uint32_t blocks) {
  PtxKernel kernel{.body = roles + body, .threads = 64, .blocks = blocks};
  const std::vector<std::string> faults = kernel.faults();
  for (kernel.settings.seed = 1; kernel.settings.seed < 8; ++kernel.settings.seed)
    EXPECT_EQ(kernel.faults().size(), faults.size()) << body;
  return faults;
}

auto one_global_race(const std::string& part) {
  return ElementsAre(AllOf(StartsWith("global-memory race"), HasSubstr(part)));
}

TEST(GlobalRaces, BetweenBlocks) {
  EXPECT_THAT(grid_faults("@%p1 st.global.u32 [%data], %r9;", 3),
              one_global_race("since the write by thread (0,0,0) of block (0,0,0)"));
  EXPECT_THAT(grid_faults("@%p1 ld.global.u32 %r0, [%data];\n"
                          "setp.eq.and.u32 %p3, %r9, 2, %p1; @%p3 st.global.u8 [%data+3], 1;",
                          3),
              one_global_race("since the read by thread (0,0,0) of block (1,0,0) at test.cu:1"));
  EXPECT_THAT(grid_faults("@%p1 st.global.u32 [%data], 7;", 3), IsEmpty());
  EXPECT_THAT(grid_faults("red.global.add.u32 [%data], 1;", 3), IsEmpty());
  EXPECT_THAT(grid_faults("mad.wide.u32 %d0, %r9, 1, %mine; ld.global.u8 %r0, [%d0];"
                          "add.u32 %r0, %r0, 1; st.global.u8 [%d0], %r0;",
                          4),
              IsEmpty());
}

TEST(GlobalRaces, BetweenWarps) {
  const auto with = [](const std::string& between) {
    return grid_faults(
        "@%p1 st.global.u32 [%data], 1;" + between + "@%p2 ld.global.u32 %r0, [%data];", 1);
  };
  EXPECT_THAT(with(""), one_global_race("no barrier"));
  EXPECT_THAT(with("membar.gl;"), one_global_race("no barrier"));
  EXPECT_THAT(with("bar.sync 0;"), IsEmpty());
}

/// Each block's second warp writes a part, and the last block to count itself in reads the first.
std::vector<std::string> last_block_reads(const std::string& before, const std::string& counting,
                                          const std::string& after = "bar.sync 0;") {
  return grid_faults("mad.wide.u32 %d0, %r9, 4, %data; @%p2 st.global.u32 [%d0+16], 5;" + before +
                         "@%p1 " + counting + " %r0, [%data], 1; add.u32 %r0, %r0, 1;" + after +
                         "setp.eq.and.u32 %p3, %r9, 3, %p2; @%p3 ld.global.u32 %r1, [%data+16];"
                         "@%p3 st.global.u32 [%data], 0;",
                     4);
}

TEST(GlobalRaces, AFenceAndAnAtomicOrderBlocks) {
  const std::string atomic = "atom.global.add.u32";
  EXPECT_THAT(last_block_reads("membar.gl; bar.sync 0;", atomic), IsEmpty());
  EXPECT_THAT(last_block_reads("bar.sync 0; @%p1 membar.gl;", atomic), IsEmpty());
  EXPECT_THAT(last_block_reads("bar.sync 0;", "atom.acq_rel.gpu.global.add.u32"), IsEmpty());
  for (const char* too_little : {"bar.sync 0;", "membar.gl;", "membar.cta; bar.sync 0;"})
    EXPECT_THAT(last_block_reads(too_little, atomic), one_global_race("no fence and atomic"))
        << too_little;
  EXPECT_THAT(last_block_reads("membar.gl; bar.sync 0;", atomic, ""), testing::Not(IsEmpty()));
}

TEST(GlobalRaces, OrderPassesAlongAChainOfFlagsAndNoFurther) {
  const auto reading = [](int flag_of_block_2) {
    return grid_faults(fmt::format(R"(@!%p1 exit; mad.wide.u32 %d0, %r9, 4, %data;
        setp.eq.u32 %p3, %r9, 0; setp.eq.u32 %p4, %r9, 1; setp.eq.u32 %p5, %r9, 2;
        @%p3 st.global.u32 [%data+64], 5; @%p4 ld.acquire.gpu.global.u32 %r0, [%data];
        @%p5 ld.acquire.gpu.global.u32 %r0, [%data+{}]; @%p5 ld.global.u32 %r0, [%data+64];
        st.release.gpu.global.u32 [%d0], 1;)",
                                   4 * flag_of_block_2),
                       3);
  };
  EXPECT_THAT(reading(1), IsEmpty());
  EXPECT_THAT(reading(7), one_global_race("of block (0,0,0)"));
}

TEST(GlobalRaces, AtomicsWhoseResultsAreUnusedOrderNothing) {
  const std::string add = "mov.u32 %r0, 0; @%p1 atom.acq_rel.gpu.global.add.u32 %r0, [%data], 1;\n";
  const std::string store_then_add = "@%p3 st.global.u32 [%data], 77;\n" + add;
  for (const int special : {0, 3}) {
    const std::string role = fmt::format("setp.eq.and.u32 %p3, %r9, {}, %p1;", special);
    EXPECT_THAT(grid_faults(role + store_then_add, 4), one_global_race("test.cu:1"));
    EXPECT_THAT(grid_faults(role + add + "@%p3 ld.global.u32 %r1, [%data];", 4),
                one_global_race("test.cu:2"));
  }
}

TEST(GlobalRaces, CanBeWaived) {
  PtxKernel kernel{.body = roles + "st.global.u32 [%mine], %r9;", .blocks = 3};
  kernel.settings.waivers.global_races = true;
  EXPECT_THAT(kernel.run(), Each(2));
}

/// Each block takes long enough for helpers to join in, and then does `last` with its word at %d0.
PtxKernel busy_blocks(const std::string& last, uint32_t host_threads) {
  return {.body = roles +
                  "mov.u32 %r0, 0; again: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 9000;"
                  "@%p0 bra again; mad.wide.u32 %d0, %r9, 4, %data; @!%p1 exit;\n" +
                  last,
          .data = std::vector<uint32_t>(64, 1),
          .blocks = 64,
          .settings = {.threads = host_threads}};
}

TEST(HostThreads, ChangeNeitherResultsNorCountsNorFaults) {
  const std::pair<std::string, size_t> endings[] = {
      {"st.global.u32 [%d0], %r9;", 0},
      {"ld.global.u32 %r0, [%d0]; mad.lo.u32 %r0, %r0, 3, %r9; st.global.u32 [%d0], %r0;", 0},
      {"st.global.u32 [%d0+8], %r9;", 1},
      {"st.global.u32 [%d0], %r9; setp.gt.u32 %p0, %r9, 40; @%p0 trap;", 1},
      {"st.global.u32 [%d0], %r9; setp.eq.u32 %p0, %r9, 63;\n@%p0 ld.global.u32 %r0, [%data+4];",
       1},
      {"atom.global.exch.b32 %r0, [%data], %r9; atom.global.add.u32 %r0, [%d0], %r0;", 0}};
  for (const auto& [ending, faults] : endings) {
    PtxKernel alone = busy_blocks(ending, 1);
    EXPECT_EQ(alone.faults().size(), faults) << ending;
    const std::string report = alone.report();
    for (const uint32_t threads : {2, 5}) {
      PtxKernel together = busy_blocks(ending, threads);
      EXPECT_EQ(together.report(), report) << ending;
      EXPECT_EQ(together.data, alone.data) << ending;
      EXPECT_EQ(together.counters.instructions, alone.counters.instructions) << ending;
      EXPECT_EQ(together.coverage.lines, alone.coverage.lines) << ending;
    }
  }
}

TEST(HostThreads, ASecondRunOfTheGridStartsFromTheSameMemory) {
  const std::string ending =
      "setp.eq.u32 %p0, %r9, 63; @%p0 ld.global.u32 %r1, [%d0]; @!%p0 mov.u32 %r1, 0;"
      "add.u32 %r1, %r1, 10; st.global.u32 [%d0], %r1;";
  std::vector<uint32_t> expected(64, 10);
  expected.back() = 11;
  EXPECT_EQ(busy_blocks(ending, 2).run(), expected);
  const std::string late_count =
      "setp.eq.u32 %p0, %r9, 0; @%p0 ld.global.u32 %r1, [%data+4];"
      "add.u32 %r1, %r1, 1; @%p0 st.global.u32 [%data], %r1; @!%p0 st.global.u32 [%d0], 50;";
  PtxKernel racing = busy_blocks(late_count, 2);
  racing.settings.waivers.global_races = true;
  EXPECT_EQ(racing.run()[0], 2);
}

}  // namespace
}  // namespace attnlab::emulator
