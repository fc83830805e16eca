// PTX's fundamental types and state spaces.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

namespace attnlab::emulator {

// clang-format off
enum class Type : uint8_t {
  pred, b8, b16, b32, b64, u8, u16, u32, u64, s8, s16, s32, s64,
  f16, f16x2, bf16, bf16x2, tf32, f32, f64, e4m3, e5m2, e4m3x2, e5m2x2, u16x2, s16x2,
};
// clang-format on

enum class Space : uint8_t { generic, global, constant, shared, local, parameter };

class TypeSet {
 public:
  constexpr TypeSet(std::initializer_list<Type> types) {
    for (const Type type : types) members_ |= 1U << int(type);
  }
  constexpr bool has(Type type) const { return (members_ >> int(type) & 1) != 0; }
  constexpr TypeSet operator|(TypeSet other) const {
    other.members_ |= members_;
    return other;
  }

 private:
  uint32_t members_ = 0;
};

inline constexpr TypeSet bit_types{Type::b16, Type::b32, Type::b64};
inline constexpr TypeSet signed_types{Type::s16, Type::s32, Type::s64};
inline constexpr TypeSet integer_types = signed_types | TypeSet{Type::u16, Type::u32, Type::u64};
inline constexpr TypeSet byte_types{Type::b8, Type::u8, Type::s8};
inline constexpr TypeSet float_types{Type::f32, Type::f64};
inline constexpr TypeSet half_types{Type::f16, Type::f16x2, Type::bf16, Type::bf16x2};
inline constexpr TypeSet scalar_types = bit_types | integer_types | float_types;

/// `name` has no leading dot.
std::optional<Type> type_named(std::string_view name);
std::optional<Space> space_named(std::string_view name);

int bit_width(Type type);
inline uint32_t byte_size(Type type) { return bit_width(type) / 8; }
constexpr bool is_signed(Type type) { return type == Type::s8 || signed_types.has(type); }

/// The low bits of `value` that `type` holds, extended to 64 by its sign or by zeros.
inline uint64_t extend(uint64_t value, Type type) {
  const int spare = 64 - bit_width(type);
  return is_signed(type) ? uint64_t(int64_t(value << spare) >> spare) : value << spare >> spare;
}

constexpr uint64_t align_up(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

}  // namespace attnlab::emulator
