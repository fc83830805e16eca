#include "check/files/files.h"

#include <algorithm>
#include <map>
#include <set>

#include "check/attempt.h"
#include "check/gaps.h"
#include "check/suite/suite.h"
#include "core/support/option.h"

namespace attnlab::conformance {
namespace {

Path answer_path(Path case_path) { return case_path.replace_extension(".out.safetensors"); }

std::vector<Path> cases_in(const Path& folder) {
  std::vector<Path> paths;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const Path& path = entry.path();
    const bool hidden = path.filename().string().starts_with('.');
    if (path.extension() == ".safetensors" && path.stem().extension() != ".out" && !hidden)
      paths.push_back(path);
  }
  std::ranges::sort(paths);
  return paths;
}

/// What the names and sizes of an exported suite's cases show that it lacks.
std::vector<Gap> gaps_of_export(const Report& report, int64_t longest) {
  std::map<std::string, std::pair<int64_t, int64_t>> count_and_last;
  for (const CheckResult& result : report.results) {
    auto& [count, last] = count_and_last[result.group];
    const int64_t number =
        std::strtoll(result.name.substr(result.name.rfind('-') + 1).c_str(), nullptr, 10);
    ++count;
    last = std::max(last, number);
  }
  if (!count_and_last.contains("window")) return {};
  std::vector<Gap> gaps;
  // Only the standard and thorough levels have the group `edges`. Theirs go past 2^16 keys.
  if (longest < (count_and_last.contains("edges") ? 1 << 16 : 256))
    gaps.push_back({"max_len", "max_len", "no case has more than " + counted(longest, "key")});
  int64_t missing = 0;
  for (const auto& [group, counts] : count_and_last)
    missing += std::max<int64_t>(0, counts.second - counts.first);
  if (missing > 0)
    gaps.push_back(
        {"missing", "missing", "by their numbers, the folder lacks " + counted(missing, "case")});
  return gaps;
}

/// The smallest failure of each kind gets its explanation.
void explain_smallest(Report& report, std::vector<std::pair<int64_t, size_t>> failures,
                      const Conventions& conventions, const std::function<Case(size_t)>& read) {
  constexpr size_t most_tried = 12;
  std::ranges::sort(failures);
  std::set<std::string> groups;
  std::set<std::string> kinds;
  for (const auto& [size, index] : failures) {
    CheckResult& result = report.results[index];
    if (groups.size() == most_tried || !groups.insert(result.group).second) continue;
    const std::optional<Diagnosis> diagnosis = judge_dump(read(index), conventions).diagnosis;
    if (diagnosis && kinds.insert(diagnosis->kind).second) result.diagnosis = diagnosis;
  }
}

}  // namespace

std::string export_cases(const Scope& scope, const Path& folder) {
  const std::vector<SuiteEntry> suite = make_suite(scope).entries;
  std::filesystem::create_directories(folder);
  if (!cases_in(folder).empty())
    throw BadInput("{} already holds cases: name another folder", folder.string());
  int64_t bytes = 0;
  Features missing = scope.subject.features & (later_terms | format_features);
  for (const SuiteEntry& entry : suite) {
    missing &= ~std::get<Trial>(entry.test).features();
    const Path path = folder / (entry.name() + ".safetensors");
    write_safetensors(path, to_tensor_file(make_case(std::get<Trial>(entry.test))));
    bytes += static_cast<int64_t>(std::filesystem::file_size(path));
  }
  return fmt::format("{} ({}{})", counted(std::ssize(suite), "case"), format_bytes(bytes),
                     missing != 0 ? "; none has " + describe_features(missing) : "");
}

Dump read_answered_dump(const Path& path, const LayerSettings& overrides) {
  const Path answer = answer_path(path);
  return read_dump(path, overrides,
                   std::filesystem::exists(answer) ? std::optional(answer) : std::nullopt);
}

Report judge_folder(const Path& folder, const LayerSettings& overrides,
                    const Conventions& conventions, bool strict) {
  const std::vector<Path> paths = cases_in(folder);
  if (paths.empty()) throw BadInput("{} holds no .safetensors case", folder.string());
  Report report{.subject = folder.string(), .strict = strict};
  std::vector<std::pair<int64_t, size_t>> failures;  // by keys and heads
  std::map<std::string, std::vector<std::string>> files_by_note;
  int64_t longest = 0;
  bool saw_lse = false;
  for (const Path& path : paths) {
    const Dump dump = read_answered_dump(path, overrides);
    const Case& item = dump.item;
    for (const std::string& note : dump.notes) files_by_note[note].push_back(path.filename());
    longest = std::max(longest, item.longest_kv_len());
    saw_lse = saw_lse || item.lse;
    const std::string name = path.stem().string();
    CheckResult result{name.substr(0, name.rfind('-')),
                       name,
                       describe(item),
                       {Verdict::skipped, "it has no results yet"}};
    // A probe is judged exactly. Other data is also tested against the misreadings, if it is small.
    if (item.out) {
      const Reading right = right_reading(item, conventions);
      const bool is_large = item.q.elements() * item.longest_kv_len() > 1 << 22;
      result.judgement = right.probe_mark || is_large
                             ? judge_screened(item, {*item.out, item.lse.value_or(Tensor())}, right)
                             : judge_dump(item, conventions).judgement;
    }
    if (result.judgement.fails(strict))
      failures.emplace_back(item.longest_kv_len() * item.layer.q_heads, report.results.size());
    report.results.push_back(std::move(result));
  }
  for (const auto& [note, files] : files_by_note) {
    const std::string others =
        files.size() > 1 ? fmt::format(" and {} more", files.size() - 1) : "";
    report.notes.push_back(fmt::format("{}{}: {}", files.front(), others, note));
  }
  report.gaps = gaps_of_skips(report);
  std::ranges::move(gaps_of_export(report, longest), std::back_inserter(report.gaps));
  if (!saw_lse && !conventions.has_usual_lse())
    report.gaps.push_back({"lse", "lse", "no case has an lse to judge"});
  explain_smallest(report, failures, conventions,
                   [&](size_t index) { return read_answered_dump(paths[index], overrides).item; });
  note_swapped_axes(report);
  return report;
}

}  // namespace attnlab::conformance
