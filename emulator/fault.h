// What can go wrong: in a running kernel, in its code, and in a request to the device.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace attnlab::emulator {

struct Dim3 {
  uint32_t x = 1, y = 1, z = 1;

  uint64_t volume() const { return uint64_t{x} * y * z; }
  /// The coordinates of the `index`th point, x varying fastest.
  Dim3 point(uint64_t index) const {
    return {uint32_t(index % x), uint32_t(index / x % y), uint32_t(index / x / y)};
  }
  bool operator==(const Dim3&) const = default;
};

std::string to_string(Dim3 point);
std::string demangle(std::string_view symbol);

enum class FaultKind {
  out_of_bounds,
  misaligned,
  race,
  copy_in_flight,
  product_in_flight,
  missing_fence,
  mbarrier_misuse,
  divergent_barrier,
  deadlock,
  instruction_limit,
  illegal_operand,
  failed_assertion,
  trap,
};

/// A thread of the running block, at an instruction.
struct ThreadAt {
  int thread;
  uint32_t pc;
};

struct FaultSite {
  std::string_view kernel;
  Dim3 block, thread;
  std::string source;
};

/// A running kernel did something wrong.
class Fault : public std::runtime_error {
 public:
  Fault(FaultKind kind, const FaultSite& site, std::string_view detail);
  FaultKind kind() const { return kind_; }

 private:
  FaultKind kind_;
};

/// Device code that is malformed, or that uses something that the emulator lacks.
class CodeError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A request that the device turns down before doing any of it.
struct Refusal : std::runtime_error {
  enum Cause { bad_value, bad_shape, too_many_registers, not_emulated } cause;

  explicit Refusal(const std::string& message, Cause why = bad_value)
      : std::runtime_error(message), cause(why) {}
};

inline void require(bool condition, const char* message) {
  if (!condition) throw Refusal(message);
}
inline void require_emulated(bool condition, const std::string& feature) {
  if (!condition) throw Refusal("the emulator has no " + feature, Refusal::not_emulated);
}

}  // namespace attnlab::emulator
