#include "emulator/machine/program.h"

#include <fmt/format.h>

#include <algorithm>

namespace attnlab::emulator {

uint64_t Program::next_shared_offset(uint64_t alignment) const {
  constexpr uint64_t gap = 128;
  const uint64_t used = shared_variables.empty() ? 0 : shared_variables.back().end();
  return align_up(used + gap, std::max(alignment, gap));
}

std::string Program::describe_location(uint32_t location) const {
  const SourceLocation& place = locations[location];
  const auto file = files.find(place.file);
  if (file == files.end()) return "an unknown line (compile with -lineinfo)";
  const std::string_view path = file->second;
  std::string text = fmt::format("{}:{}", path.substr(path.rfind('/') + 1), place.line);
  if (place.caller) text += " from " + describe_location(*place.caller);
  return text;
}

}  // namespace attnlab::emulator
