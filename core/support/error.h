// Every failure is one of these. Its text is one line that names the cause.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace attnlab {

class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// The user's options or files are wrong.
class BadInput : public Error {
  using Error::Error;
};

/// The cache cannot hold a step, and is as it was before.
class CacheFull : public BadInput {
  using BadInput::BadInput;
};

/// The request is sound, but this kernel or this machine cannot serve it.
class Unsupported : public Error {
  using Error::Error;
};

/// A kernel faulted, reported an error or wrote where it must not.
class KernelFailure : public Error {
  using Error::Error;
};

/// A user's Python code raised an exception.
class CodeRaised : public KernelFailure {
 public:
  CodeRaised(const std::string& reason, const std::string& lines)
      : KernelFailure("{}", reason), traceback(lines) {}

  std::runtime_error traceback;  ///< unlike a string, it is copied without throwing
};

/// A child process crashed, hung or exited in the middle of its work.
class ChildDied : public KernelFailure {
  using KernelFailure::KernelFailure;
};

class ChildHung : public ChildDied {
  using ChildDied::ChildDied;
};

/// Whose doing it is that a run threw. Checks, sweeps and workers all judge by this.
enum class Blame {
  input,   ///< the command stops
  nobody,  ///< the run is skipped: it says nothing about the kernel
  kernel,  ///< the run is wrong
};

/// The reason for bad_alloc. A wrong size can cause that too, so a check that meets it is not ok.
inline constexpr std::string_view out_of_memory = "out of memory";

struct Failure {
  Blame blame;
  std::string reason;

  [[noreturn]] void raise() const;
};

/// Of the exception that is being handled. Throws it again unless it is an Error or bad_alloc.
Failure current_failure();

}  // namespace attnlab
