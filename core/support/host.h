// What the operating system tells about this machine.
#pragma once

#include <cstdint>
#include <string>

namespace attnlab {

std::string processor_name();

/// Whether the processor multiplies whole tiles of 16-bit floats, as with Intel's AMX or Arm's SME.
bool has_matrix_unit();

/// What this process can still use without swapping, its container's limit included.
std::int64_t available_memory_bytes();

std::int64_t last_level_cache_bytes();

inline constexpr std::int64_t huge_page_bytes = 2 << 20;

/// Asks for huge pages behind memory that has not been touched yet, if it is large enough.
void prefer_huge_pages(void* memory, std::int64_t bytes);

}  // namespace attnlab
