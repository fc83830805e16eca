// Each function throws BadInput with the path and the system's reason.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>

namespace attnlab {

using Path = std::filesystem::path;

/// Refuses anything but a regular file of at most `max_bytes`.
std::ifstream open_input(const Path& path, std::int64_t max_bytes);
std::string read_file(const Path& path, std::int64_t max_bytes);

std::ofstream open_output(const Path& path, std::ios::openmode mode = std::ios::trunc);
/// Flushes, and reports a failed write.
void finish_writing(std::ostream& stream, const Path& path);
void write_file(const Path& path, std::string_view contents);

}  // namespace attnlab
