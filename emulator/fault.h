// What can go wrong: in a running kernel, in its code, and in a request to the device.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace attnlab::emulator {

struct Dim3 {
  uint32_t x = 1, y = 1, z = 1;

  uint64_t volume() const { return uint64_t{x} * y * z; }
  /// The coordinates of the `index`th point, x varying fastest.
  Dim3 point(uint64_t index) const {
    return {uint32_t(index % x), uint32_t(index / x % y), uint32_t(index / x / y)};
  }
  uint64_t index_of(Dim3 place) const { return (uint64_t{place.z} * y + place.y) * x + place.x; }
  bool operator==(const Dim3&) const = default;
};

std::string to_string(Dim3 point);
std::string demangle(std::string_view symbol);
/// Demangled, and without its innermost lists of types while it is too long to read.
std::string short_name(std::string_view symbol);

enum class FaultKind {
  out_of_bounds,
  misaligned,
  shared_race,
  global_race,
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

/// The words that reports use, such as "out-of-bounds access".
std::string_view to_string(FaultKind kind);

/// A thread of the running cluster, at an instruction.
struct ThreadAt {
  int thread;
  uint32_t pc;
};

/// One thing that a running kernel did wrong.
struct FaultReport {
  FaultKind kind;
  std::string kernel;  ///< as `short_name` gives it
  Dim3 block, thread;
  std::string source;  ///< `file:line`, and the calls that it was inlined at
  std::string detail;
};

std::string to_string(const FaultReport& report);

/// The faults of a launch. Its text is the first.
class Fault : public std::runtime_error {
 public:
  explicit Fault(std::vector<FaultReport> reports)
      : std::runtime_error(to_string(reports.at(0))), reports_(std::move(reports)) {}
  FaultKind kind() const { return reports_[0].kind; }
  const std::vector<FaultReport>& reports() const { return reports_; }

 private:
  std::vector<FaultReport> reports_;
};

/// Device code that is malformed, or that uses something that the emulator lacks.
class CodeError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A request that the device turns down before doing any of it.
struct Refusal : std::runtime_error {
  enum Cause { bad_value, bad_shape, bad_cluster, too_many_registers, not_emulated } cause;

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
