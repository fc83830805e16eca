#include "emulator/device/configuration.h"

#include <fmt/format.h>

#include <charconv>
#include <cstdlib>
#include <stdexcept>
#include <string_view>

namespace attnlab::emulator {
namespace {

struct EnvironmentVariable {
  explicit EnvironmentVariable(const char* variable) : name(variable) {
    if (const char* value = std::getenv(variable)) text = value;
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    throw std::invalid_argument(fmt::format("{} must be {}, not '{}'", name, expected, text));
  }

  uint64_t number_or(uint64_t number) const {
    if (text.empty()) return number;
    const auto parsed = std::from_chars(text.begin(), text.end(), number);
    if (parsed.ec != std::errc() || parsed.ptr != text.end()) refuse("a whole number");
    return number;
  }

  const char* name;
  std::string_view text;
};

void read_allowances(Settings& settings) {
  const EnvironmentVariable allow("ATTNLAB_EMULATOR_ALLOW");
  for (std::string_view rest = allow.text; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(','));
    if (word != "early-exit" && word != "lockstep")
      allow.refuse("a comma list of early-exit and lockstep");
    (word == "lockstep" ? settings.allow_lockstep : settings.allow_early_exit) = true;
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
}

}  // namespace

Configuration configuration_from_environment() {
  const EnvironmentVariable architecture("ATTNLAB_EMULATOR_ARCH");
  if (!architecture.text.empty() && architecture.text != "80" && architecture.text != "90")
    architecture.refuse("80 or 90");
  Settings settings;
  settings.seed = EnvironmentVariable("ATTNLAB_EMULATOR_SEED").number_or(settings.seed);
  settings.instruction_limit = EnvironmentVariable("ATTNLAB_EMULATOR_INSTRUCTION_LIMIT")
                                   .number_or(settings.instruction_limit);
  read_allowances(settings);
  if (architecture.text.empty()) return {.settings = settings};
  return {architecture.text == "90" ? h100 : a100, settings};
}

}  // namespace attnlab::emulator
