// Poison, bounds, asynchronous copies and the race checker.
#include <gmock/gmock.h>

#include "tests/emulator/ptx_kernel.h"

namespace attnlab::emulator {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::StartsWith;

TEST(Poison, FillsRegistersSharedAndLocalMemoryInEveryBlock) {
  PtxKernel kernel{.body = R"(.local .u32 own; ld.local.u32 %r1, [own]; ld.shared.u32 %r2, [%slot];
      add.u32 %r3, %t, 1; add.u32 %r4, %r3, 1; setp.eq.u32 %p0, %r4, 0; @%p0 mov.u32 %r5, 0;
      lop3.b32 %r1, %r1, %r2, %r0, 0x80; and.b32 %r1, %r1, %r5; st.global.u32 [%mine], %r1;
      mov.u32 %r0, 0; st.local.u32 [own], 0; st.shared.u32 [%slot], 0;)",
                   .blocks = 2};
  EXPECT_THAT(kernel.run(), Each(UINT32_MAX));
}

TEST(GlobalMemory, HugeAllocationsArePoisonedAndFilledLazily) {
  constexpr uint64_t size = uint64_t{30} << 30;
  GlobalMemory memory(size);
  Allocation& huge = memory.allocate(MemoryKind::device, size);
  const uint64_t first = huge.address(), last = first + size - 1;
  huge.fill(first + 1, size - 2, 7);
  for (const uint64_t address : {first, last}) EXPECT_EQ(int(*huge.range(address, 1)), poison);
  for (const uint64_t address : {first + 1, first + size / 2, last - 1})
    EXPECT_EQ(int(*huge.range(address, 1)), 7);
  EXPECT_EQ(memory.find(last, 1), &huge);
  EXPECT_EQ(memory.find(last, 2), nullptr);
  EXPECT_THROW(memory.allocate(MemoryKind::device, 1), std::bad_alloc);
  memory.release(huge);
  EXPECT_EQ(memory.free_bytes(), size);
  EXPECT_NE(memory.allocate(MemoryKind::device, 1).address(), first);
}

TEST(Bounds, AreExactInEverySpace) {
  const std::pair<std::string, std::string> faults[] = {
      {"ld.global.u8 %r0, [%data+128];", "read of 1 bytes at offset 128 of an allocation of 128"},
      {"st.u32 [%data+-4], 0;", "write of 4 bytes at offset -4 of an allocation"},
      {".shared .b8 odd[5]; ld.shared.u16 %r0, [odd+4];", "offset 4 of a shared variable of 5"},
      {".shared .b8 next[64]; ld.shared.u8 %r0, [tile+1024];",
       "offset 1024 of a shared variable of 1024"},
      {"cvta.shared.u64 %d0, tile; ld.u32 %r0, [%d0+-400];", "offset -400 of a shared variable"},
      {".local .u32 own[2]; st.local.u32 [own+8], 0;", "offset 8 of 8 bytes of local memory"},
      {"ld.param.u32 %r0, [pointer+8];", "offset 8 of 8 bytes of read-only kernel parameters"},
      {"cvta.shared.u64 %d0, tile; ld.global.u32 %r0, [%d0];", "wild address"},
  };
  for (const auto& [body, place] : faults) {
    EXPECT_THAT(PtxKernel{body}.report(),
                testing::AllOf(StartsWith("out-of-bounds"), HasSubstr(place)));
  }
}

TEST(CacheHints, ChangeNothing) {
  EXPECT_THAT(
      r0_after(
          R"(createpolicy.fractional.L2::evict_first.b64 %d0, 1.0; prefetch.global.L2 [%data+4096];
      st.global.L1::no_allocate.L2::cache_hint.u32 [%mine], 7, %d0;
      ld.global.cg.L2::cache_hint.L2::128B.u32 %r0, [%mine], %d0;)"),
      Each(7));
}

TEST(GenericAddresses, MayLeadToAnotherSpaceInEachLane) {
  EXPECT_EQ(r0_after(R"(.local .u32 own; st.local.u32 [own], 1; st.shared.u32 [tile], 2; bar.sync 0;
      cvta.local.u64 %d0, own; cvta.shared.u64 %d1, tile; setp.lt.u32 %p0, %t, 9; selp.b64 %d0, %d0, %d1, %p0;
      ld.u32 %r0, [%d0]; isspacep.shared %p1, %d0; @%p1 add.u32 %r0, %r0, 10;)"),
            per_thread([](uint32_t t) { return t < 9 ? 1 : 12; }));
}

TEST(AsyncCopy, FillsWithZerosAndDoesNotTouchAnUnusedSource) {
  PtxKernel kernel{
      .body = R"(rem.u32 %r1, %t, 5; setp.eq.u32 %p0, %r1, 0; selp.b64 %d0, 0, %mine, %p0;
      cp.async.ca.shared.global [%slot], [%d0], 4, %r1;
      cp.async.ca.shared.global [%slot+128], [%d0], 4, %p0; cp.async.wait_all;
      ld.shared.u32 %r0, [%slot]; ld.shared.u32 %r2, [%slot+128]; st.global.u32 [%mine], %r0; st.global.u32 [%mine+128], %r2;)",
      .data = std::vector<uint32_t>(64, 0x44332211)};
  EXPECT_EQ(kernel.run(), per_thread(
                              [](uint32_t t) {
                                if (t >= 32) return t % 32 % 5 == 0 ? 0U : 0x44332211;
                                return uint32_t(0x44332211 & ((uint64_t{1} << 8 * (t % 5)) - 1));
                              },
                              64));
}

TEST(AsyncCopy, LandsOnlyWhenItsGroupIsWaitedFor) {
  const auto read_after = [](const std::string& wait, int offset) {
    return PtxKernel{
        fmt::format(R"(cp.async.ca.shared.global [%slot], [%mine], 4; cp.async.commit_group;
        cp.async.ca.shared.global [%slot+128], [%mine], 4; cp.async.commit_group;
        cp.async.ca.shared.global [%slot+256], [%mine], 4; {}; bar.sync 0; ld.shared.u32 %r0, [%slot+{}];)",
                    wait, offset)}
        .report();
  };
  EXPECT_THAT(read_after("cp.async.wait_group 2", 0), StartsWith("copy in flight"));
  EXPECT_EQ(read_after("cp.async.wait_group 1", 0), "");
  EXPECT_THAT(read_after("cp.async.wait_group 1", 128),
              HasSubstr("cp.async by thread (0,0,0) at test.cu:2"));
  EXPECT_EQ(read_after("cp.async.wait_group 0", 128), "");
  EXPECT_THAT(read_after("cp.async.wait_group 0", 256), StartsWith("copy in flight"));
  EXPECT_EQ(read_after("cp.async.wait_all", 256), "");
}

/// Thread `first` runs its statement, all run `between`, and thread `second` runs its own.
struct TwoAccesses {
  int first;
  std::string earlier, between;
  int second;
  std::string later;
};

int seeds_with_a_race(const TwoAccesses& pair, bool lockstep = false) {
  int count = 0;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    const std::string body =
        fmt::format("setp.eq.u32 %p0, %t, {}; @%p0 {}; {}; setp.eq.u32 %p0, %t, {}; @%p0 {};",
                    pair.first, pair.earlier, pair.between, pair.second, pair.later);
    const std::string report =
        PtxKernel{.body = body,
                  .threads = 96,
                  .blocks = 2,
                  .settings = {.seed = seed, .waivers = {.lockstep = lockstep}}}
            .report();
    count += int(!report.empty());
    EXPECT_THAT(report,
                testing::AnyOf("", StartsWith("shared-memory race"), StartsWith("copy in flight")));
  }
  return count;
}

const std::string read_word = "ld.shared.u32 %r0, [tile+4]",
                  write_word = "st.shared.u32 [tile+4], %t";
const std::string add_to_word = "red.shared.add.u32 [tile+4], 1";
const std::string copy_to_word = "cp.async.ca.shared.global [tile+4], [%data], 4";

TEST(Races, AreFoundInEveryOrderOfWarps) {
  const TwoAccesses races[] = {
      {0, write_word, "", 40, read_word},
      {0, read_word, "", 40, write_word},
      {0, write_word, "", 40, write_word},
      {0, write_word, "", 1, read_word},
      {0, write_word, "bar.warp.sync -1", 40, read_word},
      {0, write_word, "membar.cta", 40, read_word},
      {0, write_word, "and.b32 %r1, %t, 16; shl.b32 %r1, 0xFFFF, %r1; bar.warp.sync %r1", 17,
       read_word},
      {0, write_word, "setp.lt.u32 %p1, %t, 64; @%p1 bar.sync 1, 64", 70, read_word},
      {0, "st.shared.u8 [tile+7], 0", "", 40, "ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [tile]"},
      {0, "st.shared.v4.u32 [tile], {0, 0, 0, 0}", "", 40, "ld.shared.u8 %r0, [tile+9]"},
      {0, add_to_word, "", 40, read_word},
      {0, read_word, "", 40, copy_to_word},
      {0, copy_to_word, "cp.async.wait_all", 40, read_word},
      {0, copy_to_word, "bar.sync 0; cp.async.wait_all", 40, read_word},
      // The writer's own read must not hide the others'.
      {0, read_word, "setp.eq.u32 %p1, %t, 40; @%p1 " + read_word, 40, write_word},
  };
  for (const TwoAccesses& pair : races) {
    EXPECT_EQ(seeds_with_a_race(pair), 8)
        << pair.earlier << " | " << pair.between << " | " << pair.later;
  }
}

TEST(Races, OrderedOrSeparateAccessesAreClean) {
  const TwoAccesses clean[] = {
      {0, write_word, "", 0, read_word},
      {0, read_word, "", 40, read_word},
      {0, write_word, "bar.sync 0", 40, read_word},
      {0, write_word, "bar.warp.sync -1", 1, read_word},
      {0, write_word, "and.b32 %r1, %t, 16; shl.b32 %r1, 0xFFFF, %r1; bar.warp.sync %r1", 15,
       read_word},
      {0, write_word,
       "setp.lt.u32 %p1, %t, 64; @%p1 bar.sync 1, 64; setp.ge.u32 %p1, %t, 32; @%p1 bar.sync 2, 64",
       70, read_word},
      {0, "st.shared.u8 [tile+7], 0", "", 40, "st.shared.u8 [tile+6], 1"},
      {0, "st.shared.u32 [tile], 5", "", 40, "st.shared.u32 [tile], 5"},
      {0, add_to_word, "", 40, add_to_word},
      {0, copy_to_word, "cp.async.wait_all; bar.sync 0", 40, read_word},
      {0, write_word,
       "@%p0 st.release.cta.shared.u32 [tile], 1; spin: ld.acquire.cta.shared.u32 %r1, [tile]; "
       "setp.ne.u32 %p1, %r1, 1; @%p1 bra spin",
       40, read_word},
  };
  for (const TwoAccesses& pair : clean) {
    EXPECT_EQ(seeds_with_a_race(pair), 0)
        << pair.earlier << " | " << pair.between << " | " << pair.later;
  }
}

TEST(Races, LockstepExcusesOnlyTheLanesOfOneWarp) {
  EXPECT_EQ(seeds_with_a_race({0, write_word, "", 1, read_word}, true), 0);
  EXPECT_EQ(seeds_with_a_race({0, write_word, "", 32, read_word}, true), 8);
}

}  // namespace
}  // namespace attnlab::emulator
