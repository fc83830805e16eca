#pragma once

#include <map>

#include "core/formats/file.h"
#include "core/support/tensor.h"

namespace attnlab {

struct TensorFile {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata;
};

inline constexpr int64_t max_tensor_file_bytes = int64_t{8} << 30;
inline constexpr int64_t max_tensor_header_bytes = 1 << 20;

/// Throws BadInput with the path and the cause.
TensorFile read_safetensors(const Path& path);
TensorFile read_safetensors(std::istream& stream, int64_t file_bytes);
void write_safetensors(std::ostream& stream, const TensorFile& file);
void write_safetensors(const Path& path, const TensorFile& file);

}  // namespace attnlab
