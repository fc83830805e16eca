#include "check/report.h"

#include <nlohmann/json.hpp>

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
  EXPECT_THAT(format_text(report_with(Verdict::skipped, "no f16")),
              testing::HasSubstr("skipped 1: no f16\n<mine>: nothing was checked"));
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
