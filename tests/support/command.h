// Runs the attnlab program as a user would. A test that includes this defines ATTNLAB_PROGRAM.
#pragma once

#include <fmt/format.h>
#include <sys/wait.h>

#include "tests/support/scratch_folder.h"

namespace attnlab {

struct CommandResult {
  int status = 0;
  std::string out;
  std::string err;
};

/// In `folder`, with arguments as the shell reads them.
inline CommandResult run_attnlab(const ScratchFolder& folder, const std::string& arguments) {
  const ScratchFolder streams;
  const std::string line =
      fmt::format("cd '{0}' && '{1}' {2} >'{3}/out' 2>'{3}/err'", folder.path().string(),
                  ATTNLAB_PROGRAM, arguments, streams.path().string());
  const int status = std::system(line.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, streams.read("out"), streams.read("err")};
}

}  // namespace attnlab
