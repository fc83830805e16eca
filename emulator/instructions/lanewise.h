// Instructions in which each lane computes one result from its own operands.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "emulator/instructions/family.h"

namespace attnlab::emulator {

/// The element of the row that holds a `Value`.
template <class Value>
using WordOf = std::conditional_t<sizeof(Value) == 8, uint64_t, uint32_t>;

template <class Value>
Value from_word(WordOf<Value> word) {
  if constexpr (std::is_floating_point_v<Value>) {
    return std::bit_cast<Value>(word);
  } else if constexpr (std::is_same_v<Value, bool>) {
    return (word & 1) != 0;
  } else {
    return Value(word);
  }
}

template <class Value>
WordOf<Value> to_word(Value value) {
  if constexpr (std::is_same_v<Value, float>) {
    // The device has one NaN for all 32-bit results.
    return std::isnan(value) ? 0x7FFFFFFF : std::bit_cast<uint32_t>(value);
  } else if constexpr (std::is_same_v<Value, double>) {
    return std::bit_cast<uint64_t>(value);
  } else {
    return WordOf<Value>(value);
  }
}

/// A loop that computes a whole row, whatever lanes are active: it must be safe on any bits.
struct RowKernel {
  static constexpr size_t max_sources = 4;
  using Sources = std::array<const void*, max_sources>;

  void (*run)(void* result, const Sources& sources);
  Type result;
  size_t source_count;
  std::array<Type, max_sources> sources;
};

template <class Operation, class Result, class... Arguments>
struct RowLoop {
  template <size_t... index>
  ATTNLAB_VECTORIZED static void run(void* __restrict result, const RowKernel::Sources& sources) {
    const RowKernel::Sources rows = sources;
    for (int lane = 0; lane < warp_size; ++lane) {
      static_cast<WordOf<Result>*>(result)[lane] = to_word(Operation{}(
          from_word<Arguments>(static_cast<const WordOf<Arguments>*>(rows[index])[lane])...));
    }
  }

  template <size_t... index>
  static constexpr RowKernel kernel(std::index_sequence<index...>) {
    return {run<index...>,
            sizeof(Result) == 8 ? Type::b64 : Type::b32,
            sizeof...(Arguments),
            {(sizeof(Arguments) == 8 ? Type::b64 : Type::b32)...}};
  }
};

template <class Operation, class Result, class... Arguments>
constexpr RowKernel row_kernel_of(Result (Operation::*)(Arguments...) const) {
  return RowLoop<Operation, Result, Arguments...>::kernel(std::index_sequence_for<Arguments...>{});
}

/// `operation` is a lambda without captures, whose signature gives the operands' types.
template <class Operation>
constexpr RowKernel each_lane(Operation) {
  return row_kernel_of(&Operation::operator());
}

Execute apply(const RowKernel& kernel, Register destination, const std::vector<Register>& sources);
/// Takes the statement's operands in order. `extra` supplies the kernel's last sources.
Execute apply(const RowKernel& kernel, Decoder& decoder,
              std::initializer_list<Register> extra = {});

/// Calls `choose` with a zero of the C++ type that stands for an integer or bit type.
template <class Choose>
RowKernel for_integer(Type type, Choose choose) {
  switch (bit_width(type)) {
    case 16:
      return is_signed(type) ? choose(int16_t{}) : choose(uint16_t{});
    case 32:
      return is_signed(type) ? choose(int32_t{}) : choose(uint32_t{});
    default:
      return is_signed(type) ? choose(int64_t{}) : choose(uint64_t{});
  }
}

/// The same, for operations whose low bits depend neither on the sign nor on higher bits.
template <class Choose>
RowKernel for_word(Type type, Choose choose) {
  return bit_width(type) == 64 ? choose(uint64_t{}) : choose(uint32_t{});
}

template <class Choose>
RowKernel for_float(Type type, Choose choose) {
  return type == Type::f64 ? choose(double{}) : choose(float{});
}

}  // namespace attnlab::emulator
