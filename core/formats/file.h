// Each function throws BadInput with the path and the system's reason.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>

namespace attnlab {

using Path = std::filesystem::path;

/// Tells a path, even a mistyped one, from the name of something built in.
bool looks_like_file(const Path& name, const Path& folder = {});

/// Refuses anything but a regular file of at most `max_bytes`.
std::ifstream open_input(const Path& path, std::int64_t max_bytes);
std::string read_file(const Path& path, std::int64_t max_bytes);

/// Finds out early, and without touching it, that a file could not be written.
void require_writable(const Path& path);
/// Refuses an output that would overwrite an input.
void require_distinct(const Path& input, const Path& output);

std::ofstream open_output(const Path& path, std::ios::openmode mode = std::ios::trunc);
/// Flushes, and reports a failed write.
void finish_writing(std::ostream& stream, const Path& path);
void write_file(const Path& path, std::string_view contents);

}  // namespace attnlab
