// Reports for programs.
#include <cmath>
#include <pugixml.hpp>
#include <sstream>

#include "check/report.h"
#include "core/formats/json.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

using OrderedJson = nlohmann::ordered_json;

std::string dump_as_utf8(const OrderedJson& json, int indent) {
  return json.dump(indent, ' ', false, OrderedJson::error_handler_t::replace);
}

/// One line with only the characters that XML allows. pugixml escapes text, but does not check it.
std::string xml_text(std::string_view raw) {
  auto text = parse_json(dump_as_utf8(one_line(raw), -1)).get<std::string>();
  for (const char* forbidden : {"\ufffe", "\uffff"}) {
    for (size_t at = 0; (at = text.find(forbidden, at)) != std::string::npos;)
      text.replace(at, 3, "\ufffd");
  }
  return text;
}

void set_attributes(pugi::xml_node node,
                    std::initializer_list<std::pair<const char*, std::string>> attributes) {
  for (const auto& [name, text] : attributes) node.append_attribute(name) = xml_text(text).c_str();
}

const std::string& headline(const CheckResult& result) {
  return result.diagnosis ? result.diagnosis->summary : result.judgement.message;
}

void add_verdict(pugi::xml_node test, const CheckResult& result, bool strict) {
  const Verdict verdict = result.judgement.verdict;
  if (verdict == Verdict::skipped) {
    set_attributes(test.append_child("skipped"), {{"message", headline(result)}});
  } else if (result.judgement.fails(strict)) {
    std::string details = xml_text(result.description) + "\n";
    for (const std::string& line : split(result.diagnosis ? result.diagnosis->details : "", '\n')) {
      if (!line.empty()) details += xml_text(line) + "\n";
    }
    const pugi::xml_node failure = test.append_child("failure");
    set_attributes(failure, {{"type", name_of(verdict)}, {"message", headline(result)}});
    failure.text() = (details + xml_text(result.replay)).c_str();
  } else if (verdict == Verdict::imprecise) {
    test.append_child("system-out").text() = xml_text("imprecise: " + headline(result)).c_str();
  }
}

}  // namespace

std::string format_json(const Report& report) {
  OrderedJson json{{"schema", 1},
                   {"subject", report.subject},
                   {"ok", report.ok()},
                   {"complete", report.complete()},
                   {"strict", report.strict}};
  for (const Verdict verdict :
       {Verdict::pass, Verdict::imprecise, Verdict::wrong, Verdict::skipped}) {
    json["counts"][name_of(verdict)] = report.count(verdict);
  }
  json["notes"] = report.notes;
  json["left_out"] = report.left_out;
  if (report.coverage) {
    const attnlab_emulator_coverage& counts = report.coverage->counts;
    json["coverage"] = {{"instructions", counts.instructions},
                        {"instructions_reached", counts.instructions_reached},
                        {"directions", counts.directions},
                        {"directions_reached", counts.directions_reached},
                        {"unreached", report.coverage->unreached}};
  }
  json["gaps"] = OrderedJson::array();
  for (const Gap& gap : report.gaps) {
    json["gaps"].push_back({{"name", gap.name},
                            {"cause", gap.cause},
                            {"reason", gap.reason},
                            {"allowed", gap.allowed}});
  }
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
  pugi::xml_document document;
  set_attributes(document.append_child(pugi::node_declaration),
                 {{"version", "1.0"}, {"encoding", "UTF-8"}});
  // Gaps are cases of their own only where they fail, so that readers of this file see the failure.
  std::vector<Gap> failing = report.policy.on_incomplete ? report.gaps : std::vector<Gap>();
  std::erase_if(failing, [](const Gap& gap) { return gap.allowed; });
  pugi::xml_node suite = document.append_child("testsuites").append_child("testsuite");
  set_attributes(suite, {{"name", report.subject},
                         {"tests", std::to_string(report.results.size() + failing.size())},
                         {"failures", std::to_string(report.failures() + std::ssize(failing))},
                         {"errors", "0"},
                         {"skipped", std::to_string(report.count(Verdict::skipped))}});
  for (const CheckResult& result : report.results) {
    const pugi::xml_node test = suite.append_child("testcase");
    set_attributes(test, {{"classname", result.group},
                          {"name", result.name},
                          {"time", fmt::format("{:.3f}", result.seconds)}});
    add_verdict(test, result, report.strict);
  }
  for (const Gap& gap : failing) {
    pugi::xml_node test = suite.append_child("testcase");
    set_attributes(test, {{"classname", "gaps"}, {"name", gap.name}});
    set_attributes(test.append_child("failure"), {{"type", "incomplete"}, {"message", gap.reason}});
  }
  std::string gap_lines;
  for (const Gap& gap : report.gaps)
    gap_lines += xml_text("gap " + gap.name + ": " + gap.reason) + "\n";
  if (!gap_lines.empty()) suite.append_child("system-out").text() = gap_lines.c_str();
  std::ostringstream text;
  document.save(text, "");
  return std::move(text).str();
}

}  // namespace attnlab::conformance
