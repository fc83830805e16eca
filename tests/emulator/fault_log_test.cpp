// What a launch reports beside its results: several faults, waivers, and the code that it reached.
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

const std::string three_faults =
    "ld.global.u32 %r0, [%mine+128];\n"
    "st.shared.u32 [tile], %t;\n"
    "st.global.u32 [%mine], %r0; st.global.u32 [%mine+-128], 1;";

TEST(FaultLog, HasEachSiteOnceAndGoesOn) {
  PtxKernel kernel{.body = three_faults, .data = std::vector<uint32_t>(32, 9)};
  EXPECT_THAT(
      kernel.faults(),
      ElementsAre(AllOf(StartsWith("out-of-bounds access"), HasSubstr("test.cu:1: read")),
                  AllOf(StartsWith("shared-memory race"), HasSubstr("test.cu:2: write")),
                  AllOf(StartsWith("out-of-bounds access"), HasSubstr("test.cu:3: write"))));
  EXPECT_THAT(kernel.report(), HasSubstr("test.cu:1"));
  EXPECT_THAT(kernel.data, Each(0));
}

TEST(FaultLog, AWaivedLineHidesOnlyItsOwnFaultsAndReadsPoison) {
  PtxKernel kernel{.body = three_faults};
  for (const char* word : {"test.cu:1", "src/test.cu:3", "est.cu:2"})
    add_waiver(kernel.settings.waivers, word);
  EXPECT_THAT(kernel.faults(), ElementsAre(StartsWith("shared-memory race")));
  add_waiver(kernel.settings.waivers, "/src/test.cu:2");
  EXPECT_THAT(kernel.run(), Each(UINT32_MAX));
  for (const char* word : {"test.cu", ":3", "test.cu:x", "races"})
    EXPECT_THROW(add_waiver(kernel.settings.waivers, word), std::invalid_argument);
}

TEST(FaultLog, AFaultThatEndsTheLaunchCannotBeWaived) {
  PtxKernel kernel{.body = "ld.global.u32 %r0, [%mine+128];\ntrap;\nst.shared.u32 [tile], %t;"};
  add_waiver(kernel.settings.waivers, "test.cu:2");
  EXPECT_THAT(kernel.faults(), ElementsAre(StartsWith("out-of-bounds"), StartsWith("trap")));
}

TEST(FaultLog, ShortensALongName) {
  const std::string long_type = "150" + std::string(150, 'T');
  EXPECT_EQ(short_name("_Z6attendI4TileI" + long_type + "EEvT_"),
            "void attend<Tile<...> >(Tile<...>)");
  EXPECT_EQ(short_name("_Z6attendPf"), "attend(float*)");
}

TEST(Reach, CountsInstructionsDirectionsAndLines) {
  PtxKernel kernel{.body =
                       "setp.lt.u32 %p0, %t, 99; @%p0 bra on;\n"
                       "add.u32 %r0, %t, 1;\n"
                       "on: @!%p0 add.u32 %r0, %t, 2;\n"
                       "setp.lt.u32 %p1, %t, 5; @%p1 exit;\n"
                       "add.u32 %r0, %t, 3;"};
  kernel.run();
  const attnlab_emulator_coverage& counts = kernel.coverage.counts;
  EXPECT_EQ(counts.instructions - counts.instructions_reached, 2);
  EXPECT_EQ(counts.directions, 4);
  EXPECT_EQ(counts.directions_reached, 3);
  std::vector<uint32_t> unreached;
  for (const auto& [place, reached] : kernel.coverage.lines) {
    if (!reached) unreached.push_back(place.second);
  }
  EXPECT_THAT(unreached, ElementsAre(2, 3));
}

}  // namespace
}  // namespace attnlab::emulator
