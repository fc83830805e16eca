// PTX as parsed. Names are views of the module's text, which must outlive them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "emulator/fault.h"
#include "emulator/ptx/types.h"

namespace attnlab::emulator {

struct Operand {
  enum class Kind : uint8_t {
    integer,
    float32,
    float64,
    reg,       ///< `value` indexes the body's registers
    variable,  ///< ... its variables
    label,     ///< ... its labels
    symbol,    ///< a name from outside the function: variable, function or special register
    sink,      ///< `_`
    list,      ///< `{a, b}`, or `(a, b)` in a call
    pair,      ///< `a|b`
    address,   ///< `[a+offset]`
  };

  Kind kind = Kind::integer;
  bool negated = false;
  uint64_t value = 0;
  int64_t offset = 0;
  std::string_view name;
  std::vector<Operand> items;

  /// A literal's bits, for a 64-bit destination if `wide` and for a narrower one if not.
  uint64_t literal_bits(bool wide) const;
};

struct Variable {
  std::string_view name;
  Space space = Space::global;
  Type type = Type::b8;
  /// In bytes; 0 for an array of unstated size, such as dynamic shared memory.
  uint64_t size = 0;
  uint64_t alignment = 1;
  bool managed = false;
  uint32_t line = 0;  ///< in the PTX
  std::vector<Operand> initializer;
};

struct SourceLocation {
  uint32_t file = 0, line = 0;
  /// The call that this code was inlined at: an index into the same list.
  std::optional<uint32_t> caller;
};

struct Statement {
  /// With its modifiers, as in `ld.global.f32`.
  std::string_view opcode;
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  uint32_t location = 0;
  uint32_t line = 0;  ///< in the PTX
};

struct Body {
  std::vector<Statement> statements;
  std::vector<Type> registers;
  /// The function's results, then its parameters, then what the body declares.
  std::vector<Variable> variables;
  /// The index of the statement that follows each label.
  std::vector<uint32_t> labels;
  /// Entry 0 is the location of statements that have no line information.
  std::vector<SourceLocation> locations{1};
};

struct Function {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Variable> results, parameters;
  std::optional<Dim3> max_threads, required_threads, required_cluster;
  /// Parsed on first use, so that a module with many kernels loads quickly.
  std::string_view body;
  uint32_t line = 0;  ///< where the body starts
};

struct Module {
  int architecture = 0;  ///< 90 for `.target sm_90a`
  /// Only those with a body.
  std::map<std::string_view, Function> functions;
  std::map<std::string_view, Variable> variables;
  std::map<uint32_t, std::string_view> files;
};

/// Both throw CodeError.
Module parse_module(std::string_view text);
Body parse_body(const Function& function);

}  // namespace attnlab::emulator
