#include "check/run_check.h"

#include <algorithm>

#include "check/files/files.h"

#include "check/attempt.h"
#include "check/masks/masks.h"
#include "check/subject.h"
#include "check/suite/scope.h"

namespace attnlab::conformance {
namespace {

Settings axes_of(const Settings& given, std::initializer_list<AxisGroup> groups) {
  Settings chosen = given;
  std::erase_if(chosen, [&](const auto& each) {
    return std::ranges::count(groups, find_axis(each.first).group) == 0;
  });
  return chosen;
}

/// What the flags say of a file's attention.
Settings overrides_of(const CheckRequest& request) {
  Settings overrides = axes_of(request.axes, {AxisGroup::attention});
  if (request.q_offset) overrides["q_offset"] = std::to_string(*request.q_offset);
  return overrides;
}

/// Refuses flags that would be ignored. `allowed` is a part of `given`.
void require_only(const Settings& given, const Settings& allowed, const char* reason) {
  for (const auto& [name, text] : given) {
    if (!allowed.contains(name)) throw BadInput("{} has no effect here: {}", name, reason);
  }
}

std::unique_ptr<Subject> open_kernel(const CheckRequest& request) {
  return request.open_kernel(to_point(axes_of(request.axes, {AxisGroup::kernel})).kernel);
}

bool is_strict(const CheckRequest& request, const Abilities& subject) {
  return request.options.strict || needs_strict_bound(subject.origin);
}

Scope scope_for(const CheckRequest& request, Abilities abilities) {
  Scope scope = request.options.scope;
  scope.subject = std::move(abilities);
  scope.subject.max_len = request.max_len.value_or(max_position);
  scope.poison = request.poison.value_or(poison_for(scope.subject.origin));
  Settings given = request.axes;
  given.insert(request.declarations.begin(), request.declarations.end());
  pin_axes(scope, given);
  return scope;
}

Conventions conventions_of(const CheckRequest& request, bool tensor_cores) {
  Settings declared = request.declarations;
  Conventions conventions = take_conventions(declared);
  conventions.precision.tensor_cores = tensor_cores;
  return conventions;
}

CheckResult run_on_kernel(Case item, const CheckRequest& request, Subject& kernel) {
  RunOptions run = to_point(axes_of(request.axes, {AxisGroup::kernel, AxisGroup::cache})).run;
  run.cache.seed = request.options.scope.seed;
  run.cache.filler = request.poison.value_or(poison_for(kernel.abilities().origin));
  validate(run, item.layer.spec);
  item.out = item.lse = std::nullopt;

  const Reading right =
      right_reading(item, conventions_of(request, kernel.abilities().tensor_cores));
  CheckResult result{.description = describe(item)};
  for (const Twin twin :
       {Twin::repeat, run.kernel.batch_invariant ? Twin::alone : Twin::page_order}) {
    if (result.judgement.verdict == Verdict::pass)
      result.judgement = attempt(kernel, item, right, run, twin);
  }
  if (result.judgement.verdict == Verdict::pass) {
    run.contract.attends_twice = true;
    result.judgement = attempt(kernel, item, right, run, Twin::none);
    if (result.judgement.fails(true)) result.description += describe_options(run.contract);
  }
  if (result.judgement.worst) {
    Output output = kernel.attend(item, run);
    item.out = std::move(output.out);
    if (output.lse.elements() > 0) item.lse = std::move(output.lse);
    if (CheckResult again = judge_dump(item, right.conventions); again.judgement.fails(true))
      return again;
  }
  if (result.judgement.fails(true) || result.judgement.undecided)
    result.diagnosis = {result.judgement.message, "case: " + result.description + "\n"};
  return result;
}

}  // namespace

Report check_kernel(const CheckRequest& request) {
  const std::unique_ptr<Subject> kernel = open_kernel(request);
  Abilities abilities = kernel->abilities();
  if (request.features) abilities.features &= *request.features | ATTNLAB_WINDOW | ATTNLAB_LSE;
  CheckOptions options = request.options;
  options.scope = scope_for(request, abilities);
  options.strict = is_strict(request, abilities);
  if (request.features != original_features) options.named = request.features.value_or(0);

  Report report = check(*kernel, options);
  for (CheckResult& result : report.results) {
    if (!result.diagnosis) continue;
    try {
      result.replay =
          // No flag gives a saved case its page ids.
          result.diagnosis->item && result.diagnosis->run.cache.spare_pages == 0
              ? replay_case_command(request, abilities.name, save_case(result, request.save_folder),
                                    *result.diagnosis)
              : replay_entry_command(request, abilities.name, result.name);
    } catch (const std::runtime_error& error) {  // the verdict matters more than the file
      report.notes.push_back(fmt::format("{} was not saved: {}", result.name, error.what()));
    }
  }
  return report;
}

Report check_files(const Path& path, const CheckRequest& request) {
  Settings overrides = overrides_of(request);
  if (request.axes.contains("dtype")) overrides["dtype"] = request.axes.at("dtype");
  if (request.axes.contains("v_dim")) overrides["v_dim"] = request.axes.at("v_dim");
  if (request.tensor_axes) overrides["axes"] = *request.tensor_axes;
  const bool is_folder = std::filesystem::is_directory(path);
  if (!request.plugin && !request.axes.contains("kernel") && !request.axes.contains("device")) {
    require_only(request.axes, overrides, "the file has its own shapes and results");
    const Conventions conventions = conventions_of(request, true);
    if (is_folder) return judge_folder(path, overrides, conventions, request.options.strict);
    return judge_file(path, overrides, conventions, request.options.strict);
  }
  if (is_folder)
    throw BadInput("{} is a folder: a kernel runs one case, or else the suite", path.string());
  Settings allowed = axes_of(request.axes, {AxisGroup::kernel, AxisGroup::cache});
  allowed.insert(overrides.begin(), overrides.end());
  require_only(request.axes, allowed, "the file has its own shapes");
  const Dump dump = read_dump(path, overrides);
  const std::unique_ptr<Subject> kernel = open_kernel(request);
  const Abilities abilities = kernel->abilities();
  return report_on_file(abilities.name, run_on_kernel(dump.item, request, *kernel), path,
                        is_strict(request, abilities), dump.notes);
}

std::string export_suite(const Path& folder, const CheckRequest& request) {
  require_only(request.axes, axes_of(request.axes, {AxisGroup::model, AxisGroup::attention}),
               "exported cases have no kernel or cache");
  CheckRequest in_f32 = request;
  in_f32.axes.try_emplace("dtype", "f32");
  const Features features =
      (request.features.value_or(0) | ATTNLAB_WINDOW) & ~Features{ATTNLAB_BATCH_INVARIANT};
  const Abilities program{
      .name = "the export", .dtypes = {DType::f32, DType::f16, DType::bf16}, .features = features};
  Scope scope = scope_for(in_f32, program);
  scope.subject.features |= pinned_features(scope);
  return export_cases(scope, folder);
}

Report check_mask_file(const Path& path, const CheckRequest& request,
                       std::optional<bool> true_is_visible) {
  const Settings overrides = overrides_of(request);
  require_only(request.axes, overrides, "a mask has only the options of attention");
  require_only(request.declarations, {}, "a mask has no numbers");
  const MaskDump dump = read_mask_dump(path);
  Layer layer;
  apply_settings(layer, dump.metadata, overrides);
  const MaskRules rules{layer.spec, scalar_q_offset(dump.metadata, overrides), true_is_visible};
  return report_on_file(path.string(), judge_mask(dump, rules), path, false, dump.notes);
}

Path save_case(const CheckResult& result, const Path& folder) {
  std::filesystem::create_directories(folder);
  Path path = folder / (result.name + ".safetensors");
  write_safetensors(path, to_tensor_file(result.diagnosis.value().item.value()));
  return path;
}

}  // namespace attnlab::conformance
