#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace attnlab::cuda {

/// The shapes of a block: many rows, up to 64, or one tensor-core tile of 16.
enum CodePath { prefill_path, medium_path, decode_path, path_count };

inline constexpr const char* path_names[path_count] = {"prefill", "medium", "decode"};

/// Choices that are otherwise the planner's.
struct Tuning {
  std::optional<CodePath> path;
  std::optional<int> splits;
  std::optional<std::string> tile;
};

/// Reads "name=value;name=value". Throws on anything that it does not know; only `cuda-hopper` has
/// `tile`.
Tuning parse_tuning(std::string_view text, bool hopper = false);

}  // namespace attnlab::cuda
