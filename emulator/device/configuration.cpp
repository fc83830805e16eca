#include "emulator/device/configuration.h"

#include <fmt/format.h>

#include <charconv>
#include <cstdlib>
#include <stdexcept>

namespace attnlab::emulator {
namespace {

constexpr std::array<Card, 5> cards{{{75, 40, 1024, 16, 64 << 10, 4 << 20},       // T4
                                     {80, 108, 2048, 32, 164 << 10, 40 << 20},    // A100
                                     {86, 82, 1536, 16, 100 << 10, 6 << 20},      // RTX 3090
                                     {89, 128, 1536, 24, 100 << 10, 72 << 20},    // RTX 4090
                                     {90, 132, 2048, 32, 228 << 10, 50 << 20}}};  // H100

template <class Number>
std::optional<Number> whole_number(std::string_view text) {
  Number number{};
  const auto parsed = std::from_chars(text.begin(), text.end(), number);
  return parsed.ec == std::errc() && parsed.ptr == text.end() ? std::optional(number)
                                                              : std::nullopt;
}

/// Calls use(text) if the variable is set, and names the variable in what that throws.
template <class Use>
void with_variable(const std::string& suffix, Use use) try {
  const char* text = std::getenv(("ATTNLAB_EMULATOR_" + suffix).c_str());
  if (text != nullptr && *text != '\0') use(std::string_view(text));
} catch (const std::invalid_argument& error) {
  throw std::invalid_argument(fmt::format("ATTNLAB_EMULATOR_{} {}", suffix, error.what()));
}

template <class Number>
Number at_least(Number least, std::string_view text) {
  const std::optional<Number> number = whole_number<Number>(text);
  if (number && *number >= least) return *number;
  throw std::invalid_argument(
      fmt::format("must be a whole number{}, not '{}'", least > 0 ? " above 0" : "", text));
}

}  // namespace

Card card_for(int architecture) {
  for (const Card& card : cards) {
    if (card.architecture == architecture) return card;
  }
  throw std::invalid_argument(fmt::format("must be 75, 80, 86, 89 or 90, not '{}'", architecture));
}

void add_waiver(Waivers& waivers, std::string_view word) {
  const size_t colon = word.rfind(':');
  const std::optional<uint32_t> line = whole_number<uint32_t>(word.substr(colon + 1));
  if (word == "early-exit") {
    waivers.early_exit = true;
  } else if (word == "lockstep") {
    waivers.lockstep = true;
  } else if (word == "global-races") {
    waivers.global_races = true;
  } else if (colon != std::string_view::npos && colon > 0 && line) {
    waivers.lines.push_back({std::string(word.substr(0, colon)), *line});
  } else {
    throw std::invalid_argument(fmt::format(
        "must be a list of early-exit, lockstep, global-races and FILE:LINE, not '{}'", word));
  }
}

Configuration configuration_from_environment() {
  Configuration given;
  Settings& settings = given.settings;
  with_variable("ARCH",
                [&](auto text) { given.architecture = card_for(at_least(0, text)).architecture; });
  with_variable("MULTIPROCESSORS", [&](auto text) { given.processors = at_least(1, text); });
  with_variable("SEED", [&](auto text) { settings.seed = at_least<uint64_t>(0, text); });
  with_variable("THREADS", [&](auto text) { settings.threads = at_least(1U, text); });
  with_variable("INSTRUCTION_LIMIT",
                [&](auto text) { settings.instruction_limit = at_least<uint64_t>(0, text); });
  with_variable("LOG", [&](auto text) { given.launch_log = text; });
  with_variable("HOST_SHARE", [&](auto text) { given.reports_host_share = at_least(0, text) > 0; });
  with_variable("ALLOW", [&](std::string_view rest) {
    while (!rest.empty()) {
      const std::string_view word = rest.substr(0, rest.find(','));
      add_waiver(settings.waivers, word);
      rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    }
  });
  return given;
}

}  // namespace attnlab::emulator
