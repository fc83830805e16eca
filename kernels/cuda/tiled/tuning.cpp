#include "kernels/cuda/tiled/tuning.h"

#include <charconv>
#include <sstream>
#include <stdexcept>
#include <string>

namespace attnlab::cuda {
namespace {

CodePath parse_path(const std::string& value) {
  for (const CodePath path : {prefill_path, medium_path, decode_path}) {
    if (value == path_names[path]) return path;
  }
  throw std::invalid_argument("tuning option path must be prefill, medium or decode, not '" +
                              value + "'");
}

int parse_splits(const std::string& value) {
  int splits = 0;
  const char* end = value.data() + value.size();
  if (std::from_chars(value.data(), end, splits).ptr == end && splits > 0) return splits;
  throw std::invalid_argument("tuning option splits must be a positive integer, not '" + value +
                              "'");
}

}  // namespace

Tuning parse_tuning(std::string_view text, bool hopper) {
  Tuning tuning;
  std::istringstream options{std::string(text)};
  for (std::string option; std::getline(options, option, ';');) {
    const size_t equals = option.find('=');
    const std::string name = option.substr(0, equals);
    const std::string value = equals == std::string::npos ? "" : option.substr(equals + 1);
    if (name == "path") {
      tuning.path = parse_path(value);
    } else if (name == "splits") {
      tuning.splits = parse_splits(value);
    } else if (name == "tile" && hopper) {
      tuning.tile = value;
    } else {
      throw std::invalid_argument(
          "unknown tuning option '" + name +
          "': " + (hopper ? "cuda-hopper has path, splits and tile" : "cuda has path and splits"));
    }
  }
  return tuning;
}

}  // namespace attnlab::cuda
