#include "check/report.h"

#include <nlohmann/json.hpp>

#include "check/gaps.h"
#include "tests/support/assertions.h"

namespace attnlab::conformance {
namespace {

Report report_with(Verdict verdict, const std::string& message, bool strict = false) {
  return {"<mine>", strict, {{"group", "group-001", "a case", {verdict, message, INFINITY}}}};
}

TEST(Report, ImpreciseFailsOnlyWhenStrictAndSkipsAloneAreNotOk) {
  EXPECT_TRUE(report_with(Verdict::imprecise, "").ok());
  EXPECT_FALSE(report_with(Verdict::imprecise, "", true).ok());
  EXPECT_FALSE(report_with(Verdict::skipped, "").ok());
  Report skips = report_with(Verdict::skipped, "no f16");
  skips.gaps = gaps_of_skips(skips);
  EXPECT_THAT(
      format_text(skips),
      testing::HasSubstr("gap skipped: 1 case was skipped: no f16\n<mine>: nothing was checked"));
}

TEST(Report, NeverReadsAPlainOkWithAGap) {
  Report report = report_with(Verdict::pass, "");
  EXPECT_EQ(format_text(report), "<mine>: ok (1 pass)\n");
  report.gaps = {{"long", "max_len", "too short"}};
  EXPECT_TRUE(report.ok() && !report.complete());
  EXPECT_EQ(format_text(report),
            "gap long: too short\n<mine>: incomplete, though nothing failed (1 pass, 1 gap)\n");

  report.apply({.on_incomplete = true, .allowed_gaps = {"window"}});
  EXPECT_FALSE(report.ok());
  EXPECT_THAT(format_junit(report),
              testing::HasSubstr("<failure type=\"incomplete\" message=\"too short\""));
  for (const char* name : {"long", "max_len"}) {
    report.apply({.on_incomplete = true, .allowed_gaps = {name}});
    EXPECT_TRUE(report.ok() && report.complete());
    EXPECT_THAT(format_text(report),
                testing::HasSubstr("allowed gap long: too short\n<mine>: ok, but for the gaps"));
  }
}

TEST(Report, IsNotOkIfMemoryRanOutInAnyCase) {
  Report report = report_with(Verdict::skipped, std::string(out_of_memory));
  report.results.push_back({"group", "group-002"});
  EXPECT_FALSE(report.ok());
  EXPECT_THAT(format_text(report),
              testing::HasSubstr("undecided, because memory ran out (1 pass, 1 skipped)"));
}

TEST(Report, UsersTextStaysText) {
  const Report report = report_with(Verdict::wrong, "\"a\" & <b>\x1b\xff\ufffe");
  EXPECT_THAT(format_junit(report),
              testing::HasSubstr("message=\"&quot;a&quot; &amp; &lt;b>\\x1b\ufffd\ufffd\""));
  EXPECT_THAT(format_junit(report),
              testing::HasSubstr("name=\"&lt;mine>\" tests=\"1\" failures=\"1\""));
  const auto json = nlohmann::json::parse(format_json(report));
  EXPECT_EQ(json["ok"], false);
  EXPECT_EQ(json["counts"]["wrong"], 1);
  EXPECT_TRUE(json["results"][0]["error_ratio"].is_null());
}

}  // namespace
}  // namespace attnlab::conformance
