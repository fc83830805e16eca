// Work in another process, which may crash or hang without harming this one. The two exchange
// messages over the child's standard input and output: a decimal length, a newline, then the bytes.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "core/formats/file.h"

namespace attnlab {

/// The running program's own file.
Path this_program();

/// Spawned, never forked, since a GPU's context does not survive a fork. Killed with its owner.
class ChildProcess {
 public:
  /// Throws BadInput if the program cannot be started.
  ChildProcess(const Path& program, const std::vector<std::string>& arguments);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  /// Sends a request and returns the reply. Throws ChildDied if the child ends first, or takes more
  /// than `seconds`, not counting time in which it waits for a processor. It is then gone for good.
  std::string ask(std::string_view request, double seconds);

 private:
  /// Kills the child if it still runs, and describes how it ended.
  std::string reap();

  pid_t pid_ = 0;
  int socket_ = -1;
};

/// The child's side: answers requests until the parent goes away. Whatever else the process writes
/// to its standard output goes to standard error.
void serve_parent(const std::function<std::string(const std::string& request)>& answer);

}  // namespace attnlab
