#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <set>

#include "emulator/probe/comparison.h"

namespace attnlab::probe {
namespace {

std::string verdict_on(const std::string& name, uint32_t expected, uint32_t actual) {
  const auto form = std::find_if(all_forms().begin(), all_forms().end(),
                                 [&](const Form& entry) { return entry.name == name; });
  return compare(all_forms().at(form - all_forms().begin()), {{}, {0, 0, 0, expected}},
                 {{}, {0, 0, 0, actual}})
      .verdict();
}

TEST(Probe, ExactFormsAllowNothingButAnotherNan) {
  EXPECT_EQ(verdict_on("add.s32", 5, 5), "exact");
  EXPECT_EQ(verdict_on("add.s32", 0x7FC00000, 0x7FFFFFFF), "different");
  EXPECT_EQ(verdict_on("add.rn.f32", 0x7FC00000, 0x7FFFFFFF), "exact");
  EXPECT_EQ(verdict_on("add.rn.f32", 0x3F800000, 0x3F800001), "different");
  EXPECT_EQ(verdict_on("add.rn.f32", 0, 0x80000000), "different");
  EXPECT_EQ(verdict_on("add.rn.f16x2", 0x7E003C00, 0x7FFF3C00), "exact");
  EXPECT_EQ(verdict_on("add.rn.f16x2", 0x7E003C00, 0x7C003C00), "different");
}

TEST(Probe, ApproximateFormsAllowTheirToleranceAndNoMore) {
  EXPECT_EQ(verdict_on("ex2.approx.f32", 0x3F800000, 0x3F800003), "within_tolerance");
  EXPECT_EQ(verdict_on("ex2.approx.f32", 0x3F800000, 0x3F800004), "different");
  EXPECT_EQ(verdict_on("ex2.approx.f32", 0x3F800000, 0x7FFFFFFF), "different");
  EXPECT_EQ(verdict_on("ex2.approx.f32", 0x7F800000, 0x3F800000), "different");
}

TEST(Probe, FormsHaveDistinctNamesAndVariedOperands) {
  std::set<std::string> names;
  for (const Form& form : all_forms()) EXPECT_TRUE(names.insert(form.name).second) << form.name;

  std::set<uint64_t> seen;
  for (const Operands& operands : make_operands({f32, true})) {
    const float magnitude = std::abs(std::bit_cast<float>(uint32_t(operands.a)));
    EXPECT_TRUE(magnitude >= 0.0625F && magnitude < 1) << magnitude;
    seen.insert(operands.a);
  }
  EXPECT_EQ(seen.size(), probe_threads);
}

}  // namespace
}  // namespace attnlab::probe
