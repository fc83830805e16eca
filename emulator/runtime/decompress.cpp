#include "emulator/runtime/decompress.h"

#include <fmt/format.h>
#include <lz4.h>
#include <zstd.h>

#include "emulator/fault.h"

namespace attnlab::emulator {
namespace {

/// Keeps a damaged header from asking for all memory. It also fits lz4's `int`.
constexpr uint64_t largest_code = uint64_t{1} << 30;

[[noreturn]] void refuse_corrupt(std::string_view format, std::string_view reason) {
  throw CodeError(fmt::format("the embedded device code is corrupt ({}: {})", format, reason));
}

std::string room_for(std::string_view format, std::string_view compressed, uint64_t size) {
  if (size > largest_code || compressed.size() > largest_code)
    refuse_corrupt(format, "it claims more than 1 GiB");
  return std::string(size, '\0');
}

}  // namespace

std::string decompress_zstd_frame(std::string_view compressed, uint64_t size) {
  std::string code = room_for("zstd", compressed, size);
  const size_t got = ZSTD_decompress(code.data(), size, compressed.data(), compressed.size());
  if (ZSTD_isError(got) != 0) refuse_corrupt("zstd", ZSTD_getErrorName(got));
  if (got != size) refuse_corrupt("zstd", "it is shorter than its header says");
  return code;
}

std::string decompress_lz4_block(std::string_view compressed, uint64_t size) {
  std::string code = room_for("lz4", compressed, size);
  const int got =
      LZ4_decompress_safe(compressed.data(), code.data(), int(compressed.size()), int(size));
  if (got < 0) refuse_corrupt("lz4", "it is malformed, or longer than its header says");
  if (uint64_t(got) != size) refuse_corrupt("lz4", "it is shorter than its header says");
  return code;
}

}  // namespace attnlab::emulator
