// What emulated launches have reached of their kernels' code.
#pragma once

#include <attnlab/emulator.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace attnlab {

struct CodeCoverage {
  attnlab_emulator_coverage counts{.size = sizeof counts};
  /// By path, the lines that have code and were never reached.
  std::map<std::string, std::vector<std::uint32_t>> unreached;

  /// Takes each line once, in rising order. Leaves out the files of CUDA's and Triton's libraries.
  void add_line(const std::string& path, std::uint32_t line, bool is_reached);
  std::uint64_t reached() const { return counts.instructions_reached + counts.directions_reached; }
};

/// A line with the shares, and one for each file with unreached lines.
std::vector<std::string> describe(const CodeCoverage& coverage);

}  // namespace attnlab
