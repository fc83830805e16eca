#include "emulator/machine/program.h"

#include <fmt/format.h>

#include <algorithm>

namespace attnlab::emulator {

uint64_t Program::next_shared_offset(uint64_t alignment) const {
  constexpr uint64_t gap = 128;
  const uint64_t used = shared_variables.empty() ? 0 : shared_variables.back().end();
  return align_up(used + gap, std::max(alignment, gap));
}

std::string Program::describe(const Origin& origin) const {
  std::string text;
  for (std::optional at = origin.location; at; at = locations[*at].caller) {
    const auto file = files.find(locations[*at].file);
    if (file == files.end()) continue;
    const std::string_view path = file->second;
    text += fmt::format("{}{}:{}", text.empty() ? "" : " from ", path.substr(path.rfind('/') + 1),
                        locations[*at].line);
  }
  return text.empty() ? fmt::format("PTX:{} (compile with -lineinfo for the source)", origin.line)
                      : text;
}

}  // namespace attnlab::emulator
