// What the operating system tells about this machine.
#pragma once

#include <cstdint>
#include <string>

namespace attnlab {

std::string processor_name();

/// What this process can still use without swapping, its container's limit included.
std::int64_t available_memory_bytes();

std::int64_t last_level_cache_bytes();

}  // namespace attnlab
