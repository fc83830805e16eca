#pragma once

#include <driver_types.h>

#include <map>
#include <set>
#include <stdexcept>
#include <string>

#include "emulator/fault.h"

namespace attnlab::emulator {

/// A call of the runtime that cannot be carried out.
class ApiError : public std::runtime_error {
 public:
  ApiError(cudaError_t code, const std::string& message)
      : std::runtime_error(message), code_(code) {}
  cudaError_t code() const { return code_; }

 private:
  cudaError_t code_;
};

inline void require(bool condition, const char* message) {
  if (!condition) throw ApiError(cudaErrorInvalidValue, message);
}

/// The last error, and the fault that a kernel has left behind.
class ErrorState {
 public:
  cudaError_t record(cudaError_t code, const std::string& message);
  /// An error that means that a kernel or a copy did not run: it is printed, and must be collected.
  cudaError_t record_loudly(cudaError_t code, const std::string& message);
  /// As on a device, the launch succeeds, and the next call that synchronises fails.
  void record_fault(const Fault& fault);

  bool has_fault() const { return fault_ != cudaSuccess; }
  /// Throws the fault, if there is one.
  void synchronize();

  cudaError_t peek() const { return fault_seen_ ? fault_ : last_; }
  cudaError_t collect();
  bool all_collected() const { return !has_fault() && !loud_error_pending_; }

  /// The full message of the latest error with this code. It stays valid for ever.
  const char* describe(cudaError_t code) const;
  void set_printing(bool enabled) { printing_ = enabled; }
  void print(const std::string& message) const;

 private:
  cudaError_t last_ = cudaSuccess, fault_ = cudaSuccess;
  bool fault_seen_ = false, loud_error_pending_ = false, printing_ = true;
  std::set<std::string> messages_;
  std::map<cudaError_t, const char*> latest_;
};

const char* error_name(cudaError_t code);

}  // namespace attnlab::emulator
