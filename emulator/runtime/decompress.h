// The two ways in which nvcc compresses embedded code.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace attnlab::emulator {

/// Both throw CodeError unless `compressed` holds exactly `size` bytes.
std::string decompress_zstd_frame(std::string_view compressed, uint64_t size);
std::string decompress_lz4_block(std::string_view compressed, uint64_t size);

}  // namespace attnlab::emulator
