#include "check/progress.h"

#include <fmt/format.h>

#include "core/support/deadline.h"

namespace attnlab::conformance {

OnProgress print_progress(bool to_terminal, std::function<void(const std::string&)> write) {
  return [=, write = std::move(write),
          next = Deadline(to_terminal ? 0 : 2)](const Progress& now) mutable {
    if (!next.passed()) return;
    next = Deadline(to_terminal ? 0.1 : 10);
    const std::string line = fmt::format(
        "case {}{}, {}{}", now.done + 1, now.total > 0 ? fmt::format(" of {}", now.total) : "",
        now.name, now.failures > 0 ? fmt::format("; {} failed", now.failures) : "");
    write(to_terminal ? "\r" + line + clear_progress + "\r" : "attnlab: " + line + "\n");
  };
}

}  // namespace attnlab::conformance
