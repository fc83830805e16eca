#include "check/files/files.h"

#include <algorithm>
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

void take_answer(Case& item, const Path& path) {
  TensorFile file = read_safetensors(path);
  within(path.string(), [&] {
    if (!file.tensors.contains("out")) throw BadInput("tensor 'out' is missing");
    item.out = std::move(file.tensors.at("out"));
    item.lse.reset();
    if (file.tensors.contains("lse")) item.lse = std::move(file.tensors.at("lse"));
    validate(item);
  });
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
  for (const SuiteEntry& entry : suite) {
    const Path path = folder / (entry.name() + ".safetensors");
    write_safetensors(path, to_tensor_file(make_case(std::get<Trial>(entry.test))));
    bytes += static_cast<int64_t>(std::filesystem::file_size(path));
  }
  return fmt::format("{} ({})", counted(std::ssize(suite), "case"), format_bytes(bytes));
}

Case read_rounded_case(const Path& path, LayerSettings overrides) {
  TensorFile file = read_safetensors(path);
  if (overrides.contains("dtype")) round_inputs(file, overrides.extract("dtype").mapped());
  return within(path.string(), [&] { return to_case(std::move(file), overrides); });
}

Case read_answered_case(const Path& path, const LayerSettings& overrides) {
  Case item = read_rounded_case(path, overrides);
  if (!std::filesystem::exists(answer_path(path))) return item;
  if (item.out) {
    throw BadInput("both {} and {} hold an 'out': move one away", path.string(),
                   answer_path(path).string());
  }
  take_answer(item, answer_path(path));
  return item;
}

Report judge_folder(const Path& folder, const LayerSettings& overrides,
                    const Conventions& conventions, bool strict) {
  const std::vector<Path> paths = cases_in(folder);
  if (paths.empty()) throw BadInput("{} holds no .safetensors case", folder.string());
  Report report{.subject = folder.string(), .strict = strict};
  std::vector<std::pair<int64_t, size_t>> failures;  // by keys and heads
  for (const Path& path : paths) {
    const Case item = read_answered_case(path, overrides);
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
  report.gaps = gaps_of_skips(report);
  explain_smallest(report, failures, conventions,
                   [&](size_t index) { return read_answered_case(paths[index], overrides); });
  return report;
}

}  // namespace attnlab::conformance
