#pragma once

#include <unistd.h>

#include <cstdlib>

#include "core/formats/file.h"

namespace attnlab {

/// A new empty folder that is removed with its owner.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = std::filesystem::temp_directory_path() / "attnlab-test-XXXXXX";
    path_ = mkdtemp(name.data());
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  const Path& path() const { return path_; }
  Path operator/(const std::string& name) const { return path_ / name; }

  Path write(const std::string& name, std::string_view contents) const {
    write_file(path_ / name, contents);
    return path_ / name;
  }

  std::string read(const std::string& name) const { return read_file(path_ / name, 1 << 30); }

 private:
  Path path_;
};

}  // namespace attnlab
