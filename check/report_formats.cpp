// Reports for programs.
#include <cmath>
#include <nlohmann/json.hpp>

#include "check/report.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

using OrderedJson = nlohmann::ordered_json;

std::string dump_as_utf8(const OrderedJson& json, int indent) {
  return json.dump(indent, ' ', false, OrderedJson::error_handler_t::replace);
}

/// One line of valid UTF-8 with XML's five entities.
std::string xml_text(std::string_view raw) {
  std::string text;
  for (const char letter : OrderedJson::parse(dump_as_utf8(one_line(raw), -1)).get<std::string>()) {
    const bool special = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    text += special ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return text;
}

const std::string& headline(const CheckResult& result) {
  return result.diagnosis ? result.diagnosis->summary : result.judgement.message;
}

std::string junit_body(const CheckResult& result, bool strict) {
  const Verdict verdict = result.judgement.verdict;
  const std::string message = xml_text(headline(result));
  if (verdict == Verdict::pass) return "";
  if (verdict == Verdict::skipped) return fmt::format("<skipped message=\"{}\"/>", message);
  if (!result.judgement.fails(strict))
    return fmt::format("<system-out>imprecise: {}</system-out>", message);
  std::string details = xml_text(result.description) + "\n";
  for (const std::string& line : split(result.diagnosis ? result.diagnosis->details : "", '\n')) {
    if (!line.empty()) details += xml_text(line) + "\n";
  }
  return fmt::format("<failure type=\"{}\" message=\"{}\">{}{}</failure>", name_of(verdict),
                     message, details, xml_text(result.replay));
}

}  // namespace

std::string format_json(const Report& report) {
  OrderedJson json{
      {"schema", 1}, {"subject", report.subject}, {"ok", report.ok()}, {"strict", report.strict}};
  for (const Verdict verdict :
       {Verdict::pass, Verdict::imprecise, Verdict::wrong, Verdict::skipped}) {
    json["counts"][name_of(verdict)] = report.count(verdict);
  }
  json["notes"] = report.notes;
  json["results"] = OrderedJson::array();
  for (const CheckResult& result : report.results) {
    json["results"].push_back({{"name", result.name},
                               {"group", result.group},
                               {"case", result.description},
                               {"verdict", name_of(result.judgement.verdict)},
                               {"error_ratio", result.judgement.error_ratio},
                               {"seconds", result.seconds},
                               {"message", headline(result)},
                               {"details", result.diagnosis ? result.diagnosis->details : ""},
                               {"replay", result.replay}});
  }
  return dump_as_utf8(json, 1) + "\n";
}

std::string format_junit(const Report& report) {
  std::string xml = fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "<testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\">\n",
      xml_text(report.subject), report.results.size(), report.failures(),
      report.count(Verdict::skipped));
  for (const CheckResult& result : report.results) {
    xml += fmt::format("<testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n",
                       xml_text(result.group), xml_text(result.name), result.seconds,
                       junit_body(result, report.strict));
  }
  return xml + "</testsuite>\n</testsuites>\n";
}

}  // namespace attnlab::conformance
