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

/// Tells by name which tensors to load. The others are left empty, so their dtype may be any.
using TensorFilter = std::function<bool(const std::string&)>;

/// Throws BadInput with the path and the cause.
TensorFile read_safetensors(const Path& path, const TensorFilter& is_wanted = {});
TensorFile read_safetensors(std::istream& stream, int64_t file_bytes,
                            const TensorFilter& is_wanted = {});
void write_safetensors(std::ostream& stream, const TensorFile& file);
void write_safetensors(const Path& path, const TensorFile& file);

}  // namespace attnlab
