#include "check/run_check.h"

#include <algorithm>

namespace attnlab::conformance {
namespace {

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-+=:,./").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string text = "'";
  for (const char letter : word)
    text += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return text + "'";
}

std::string command_with(std::string command, const CheckRequest& request,
                         const std::string& kernel, Settings flags) {
  if (request.plugin) command += " --plugin " + shell_word(request.plugin->string());
  flags["kernel"] = kernel;
  flags.insert(request.declarations.begin(), request.declarations.end());
  for (const auto& [name, text] : flags) {
    std::string flag = name;
    std::ranges::replace(flag, '_', '-');
    command += fmt::format(" --{}{}{}", flag, text.starts_with('-') ? "=" : " ", shell_word(text));
  }
  return request.options.strict ? command + " --strict" : command;
}

}  // namespace

std::string replay_case_command(const CheckRequest& request, const std::string& kernel,
                                const Path& case_file, const Diagnosis& diagnosis) {
  const Point usual = to_point({});
  Point used{.run = diagnosis.run};
  const bool one_chunk = diagnosis.item && diagnosis.item->longest_kv_len() <= usual.run.chunk;
  if (used.run.chunk == whole_chunk && one_chunk) used.run.chunk = usual.run.chunk;

  Settings flags{{"seed", to_text(used.run.cache.seed)},
                 {"poison", to_text(used.run.cache.filler)},
                 {"threads", to_text(used.run.kernel.threads)}};
  for (const Axis& axis : axes()) {
    if (axis.group >= AxisGroup::kernel && axis.get(used) != axis.get(usual))
      flags[axis.name] = axis.get(used);
  }
  if (request.axes.contains("device")) flags["device"] = request.axes.at("device");
  const std::string path = case_file.string();
  const std::string setting =
      used.run.contract.one_processor ? "ATTNLAB_EMULATOR_MULTIPROCESSORS=1 " : "";
  return setting +
         command_with("attnlab check " + shell_word(path.starts_with('-') ? "./" + path : path),
                      request, kernel, flags);
}

std::string replay_entry_command(const CheckRequest& request, const std::string& kernel,
                                 const std::string& name) {
  const Scope& scope = request.options.scope;
  Settings flags = request.axes;
  flags["only"] = name.substr(0, name.rfind("-instead"));
  if (scope.seed != 0) flags["seed"] = to_text(scope.seed);
  if (scope.level != Level::standard) flags["level"] = to_text(scope.level);
  if (request.poison) flags["poison"] = to_text(*request.poison);
  if (request.max_len) flags["max_len"] = to_text(*request.max_len);
  if (request.features) flags["features"] = join(feature_names(*request.features), ",");
  return command_with("attnlab check", request, kernel, flags);
}

}  // namespace attnlab::conformance
