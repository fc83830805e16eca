#pragma once

#include <driver_types.h>

#include <map>
#include <set>
#include <stdexcept>
#include <string>

#include "emulator/fault.h"

namespace attnlab::emulator {

/// An error that only CUDA's interface knows, such as a bad handle.
struct ApiError : std::runtime_error {
  ApiError(cudaError_t error, const std::string& message)
      : std::runtime_error(message), code(error) {}

  cudaError_t code;
};

cudaError_t error_code_of(const Refusal& refusal);

/// The last error, and the fault that a kernel has left behind.
class ErrorState {
 public:
  cudaError_t record(cudaError_t code, const std::string& message);
  /// Also prints the error, and fails the process at exit unless the program has collected it.
  cudaError_t record_loudly(cudaError_t code, const std::string& message);
  /// As on a device, the launch succeeds, and the next call that synchronises fails. Each
  /// site is printed only the first time.
  void record_fault(const Fault& fault);

  bool has_fault() const { return fault_ != cudaSuccess; }
  /// Throws the fault, if there is one, and lets `peek` and `collect` see it from then on.
  void synchronize();

  cudaError_t peek() const { return fault_seen_ ? fault_ : last_; }
  cudaError_t collect();
  bool all_collected() const { return !has_fault() && !loud_error_pending_; }

  /// The full message of the latest error with this code. It stays valid for ever.
  const char* describe(cudaError_t code) const;
  void set_description(cudaError_t code, const std::string& message);
  void set_printing(bool enabled) { printing_ = enabled; }
  void print(const std::string& message) const;

 private:
  cudaError_t last_ = cudaSuccess, fault_ = cudaSuccess;
  bool fault_seen_ = false, loud_error_pending_ = false, printing_ = true;
  std::set<std::string> messages_;
  std::set<std::pair<FaultKind, std::string>> printed_sites_;
  std::map<cudaError_t, const char*> latest_;
};

const char* error_name(cudaError_t code);

}  // namespace attnlab::emulator
