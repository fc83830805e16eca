// Blocks that run together, and reach each other's shared memory.
#include <gmock/gmock.h>

#include "tests/emulator/hopper_ptx.h"

namespace attnlab::emulator {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

const std::string cluster_sync = "barrier.cluster.arrive; barrier.cluster.wait;";

/// Two clusters of two blocks. %r9 is the block's rank, %r8 the other's, and %r7 the thread's slot
/// in the other. %r0 is stored at the end.
PtxKernel in_pairs(const std::string& body) {
  return {.body =
              "mov.u32 %r9, %cluster_ctarank; xor.b32 %r8, %r9, 1;"
              "mapa.shared::cluster.u32 %r7, %slot, %r8;" +
              body +
              "mov.u32 %r6, %ctaid.x; mad.wide.u32 %d7, %r6, 256, %mine;"
              "st.global.u32 [%d7+1024], %r0;",
          .threads = 64,
          .data = per_thread([](uint32_t index) { return index; }, 512),
          .blocks = 4,
          .cluster = 2};
}

template <class Value>
void expect_in_each_block(PtxKernel kernel, Value value) {
  for (kernel.settings.seed = 0; kernel.settings.seed < 6; ++kernel.settings.seed) {
    const std::vector<uint32_t> data = PtxKernel(kernel).run();
    EXPECT_EQ(std::vector(data.begin() + 256, data.end()),
              per_thread([&](uint32_t index) { return value(index / 64, index % 64); }, 256));
  }
}

TEST(Cluster, KnowsItsPlace) {
  expect_in_each_block(
      in_pairs("mov.u32 %r0, %clusterid.x; mad.lo.u32 %r0, %r0, 10, %cluster_ctaid.x;"
               "mad.lo.u32 %r0, %r0, 10, %nclusterid.x;"
               "getctarank.shared::cluster.u32 %r1, %r7; mad.lo.u32 %r0, %r0, 10, %r1;"),
      [](uint32_t block, uint32_t) { return block / 2 * 1000 + block % 2 * 99 + 21; });
  PtxKernel odd = in_pairs("");
  odd.blocks = 3;
  EXPECT_THAT(odd.report(), HasSubstr("must divide the grid"));
  EXPECT_THAT(in_pairs("mapa.shared::cluster.u32 %r7, %slot, 2;").report(),
              HasSubstr("the cluster has 2"));
}

TEST(Cluster, ReadsTheOthersSharedMemoryBetweenTwoBarriers) {
  const std::string write =
      "mov.u32 %r1, %ctaid.x; mad.lo.u32 %r1, %r1, 100, %t; st.shared.u32 [%slot], %r1;";
  const std::string read = "ld.shared::cluster.u32 %r0, [%r7];";
  expect_in_each_block(in_pairs(write + cluster_sync + read + cluster_sync),
                       [](uint32_t block, uint32_t thread) { return (block ^ 1) * 100 + thread; });
  PtxKernel early = in_pairs(write + "bar.sync 0;" + read + cluster_sync);
  PtxKernel late = in_pairs(write + cluster_sync + read);
  for (uint64_t seed = 0; seed < 6; ++seed) {
    early.settings.seed = late.settings.seed = seed;
    EXPECT_THAT(early.report(),
                AllOf(StartsWith("shared-memory race"), HasSubstr("of the cluster")));
    EXPECT_THAT(late.report(), HasSubstr("which can exit first"));
  }
}

TEST(Cluster, ItsBarrierCountsExitedWarpsAndNoticesMisuse) {
  EXPECT_THAT(in_pairs("setp.lt.u32 %p0, %t, 32; @%p0 exit;" + cluster_sync).faults(), IsEmpty());
  EXPECT_THAT(in_pairs("barrier.cluster.wait;").report(), StartsWith("deadlock"));
  EXPECT_THAT(in_pairs("barrier.cluster.arrive;" + cluster_sync).report(),
              HasSubstr("a second arrival"));
}

const std::string read_own_word =
    "mov.u32 %r1, stage; mad.lo.u32 %r1, %t, 4, %r1; ld.shared.u32 %r0, [%r1];";

TEST(Cluster, AMulticastReachesEveryBlockAndReadsOnce) {
  const auto halves = [](const std::string& after_set_up) {
    return in_pairs(
        with_mbarrier() + after_set_up + expect_bytes(256) +
        "mov.u32 %r1, stage; mad.lo.u32 %r1, %r9, 128, %r1; mad.wide.u32 %d0, %r9, 128, %data;"
        "@%p7 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%r1], [%d0], 128, [full], 3;" +
        await_phase(0) + read_own_word);
  };
  PtxKernel kernel = halves(cluster_sync);
  expect_in_each_block(kernel, [](uint32_t, uint32_t thread) { return thread; });
  kernel.run();
  EXPECT_EQ(kernel.counters.sectors_read, 4 * 128 / 32);
  EXPECT_THAT(halves("").faults(), testing::Not(IsEmpty()));
}

TEST(Cluster, CopiesAndStoresIntoTheOtherBlock) {
  const std::string set_up = with_mbarrier() +
                             "mad.lo.u32 %r2, %r9, 100, %t; st.shared.u32 [%slot], %r2;"
                             "fence.proxy.async; mapa.shared::cluster.u32 %r3, stage, %r8;"
                             "mapa.shared::cluster.u32 %r4, full, %r8;" +
                             cluster_sync + expect_bytes(256);
  const std::string ending = await_phase(0) + read_own_word + cluster_sync;
  for (const char* send :
       {"@%p7 cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%r3], "
        "[tile], 256, [%r4];",
        "mad.lo.u32 %r3, %t, 4, %r3;"
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r3], %r2, [%r4];"}) {
    expect_in_each_block(
        in_pairs(fmt::format("{}{}{}", set_up, send, ending)),
        [](uint32_t block, uint32_t thread) { return (1 - block % 2) * 100 + thread; });
  }
}

}  // namespace
}  // namespace attnlab::emulator
