#include "core/run/code_coverage.h"

#include <algorithm>
#include <filesystem>

#include "core/support/text.h"

namespace attnlab {
namespace {

/// Rounded down, so that 100% means all.
std::string share_of(std::uint64_t reached, std::uint64_t total, const char* things) {
  return fmt::format("{}% of {} {}", total == 0 ? 100 : 100 * reached / total, total, things);
}

std::string as_ranges(const std::vector<std::uint32_t>& lines) {
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < lines.size(); first = ++last) {
    while (last + 1 < lines.size() && lines[last + 1] == lines[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(lines[first])
                                   : fmt::format("{}-{}", lines[first], lines[last]));
  }
  return join(ranges, ", ");
}

}  // namespace

void CodeCoverage::add_line(const std::string& path, std::uint32_t line, bool is_reached) {
  const auto lies_in = [&](const char* folder) { return path.find(folder) != std::string::npos; };
  const std::array libraries{"/triton/language/", "-linux/include/", "/usr/include/"};
  if (!is_reached && std::ranges::none_of(libraries, lies_in)) unreached[path].push_back(line);
}

std::vector<std::string> describe(const CodeCoverage& coverage) {
  const attnlab_emulator_coverage& counts = coverage.counts;
  std::vector<std::string> lines{
      fmt::format("reached {} and {}, in the compiled kernels that ran",
                  share_of(counts.instructions_reached, counts.instructions, "instructions"),
                  share_of(counts.directions_reached, counts.directions, "branch directions"))};
  for (const auto& [path, numbers] : coverage.unreached) {
    lines.push_back(fmt::format("never reached: {}:{}",
                                std::filesystem::path(path).filename().string(),
                                as_ranges(numbers)));
  }
  return lines;
}

}  // namespace attnlab
