#include "core/formats/file.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include <sstream>
#include "core/support/text.h"

namespace attnlab {

bool looks_like_file(const Path& name, const Path& folder) {
  std::error_code ignored;
  return name.has_parent_path() || name.extension() == ".json" || name.extension() == ".toml" ||
         std::filesystem::exists(folder / name, ignored);
}

std::ifstream open_input(const Path& path, int64_t max_bytes) {
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(path, error);
  if (error) throw BadInput("cannot read {}: {}", path.string(), error.message());
  if (bytes > static_cast<std::uintmax_t>(max_bytes)) {
    throw BadInput("{} is too large: {}, and the limit is {}", path.string(),
                   format_bytes(static_cast<int64_t>(bytes)), format_bytes(max_bytes));
  }
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw BadInput("cannot read {}: {}", path.string(), std::strerror(errno));
  return stream;
}

std::string read_file(const Path& path, int64_t max_bytes) {
  std::ifstream stream = open_input(path, max_bytes);
  std::ostringstream text;
  text << stream.rdbuf();
  return std::move(text).str();
}

void require_writable(const Path& path) {
  if (path.empty()) throw BadInput("the output's name is empty");
  if (std::filesystem::is_directory(path))
    throw BadInput("cannot write {}: it is a folder", path.string());
  const Path existing =
      std::filesystem::exists(path) ? path : std::filesystem::absolute(path).parent_path();
  if (access(existing.c_str(), W_OK) != 0)
    throw BadInput("cannot write {}: {}", path.string(), std::strerror(errno));
}

void require_distinct(const Path& input, const Path& output) {
  std::error_code ignored;
  if (std::filesystem::equivalent(input, output, ignored)) {
    throw BadInput("the output would overwrite the input, {}", input.string());
  }
}

std::ofstream open_output(const Path& path, std::ios::openmode mode) {
  std::ofstream stream(path, std::ios::binary | mode);
  finish_writing(stream, path);
  return stream;
}

void finish_writing(std::ostream& stream, const Path& path) {
  if (!stream.flush()) throw BadInput("cannot write {}: {}", path.string(), std::strerror(errno));
}

void write_file(const Path& path, std::string_view contents) {
  std::ofstream stream = open_output(path);
  stream << contents;
  finish_writing(stream, path);
}

}  // namespace attnlab
