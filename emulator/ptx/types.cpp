#include "emulator/ptx/types.h"

#include <iterator>

namespace attnlab::emulator {
namespace {

/// In the order of `Type`.
constexpr struct {
  std::string_view name;
  int bits;
} type_table[] = {
    {"pred", 1},   {"b8", 8},     {"b16", 16},   {"b32", 32},  {"b64", 64},    {"u8", 8},
    {"u16", 16},   {"u32", 32},   {"u64", 64},   {"s8", 8},    {"s16", 16},    {"s32", 32},
    {"s64", 64},   {"f16", 16},   {"f16x2", 32}, {"bf16", 16}, {"bf16x2", 32}, {"tf32", 32},
    {"f32", 32},   {"f64", 64},   {"e4m3", 8},   {"e5m2", 8},  {"e4m3x2", 16}, {"e5m2x2", 16},
    {"u16x2", 32}, {"s16x2", 32},
};

}  // namespace

std::optional<Type> type_named(std::string_view name) {
  for (size_t index = 0; index < std::size(type_table); ++index) {
    if (type_table[index].name == name) return Type(index);
  }
  return std::nullopt;
}

std::optional<Space> space_named(std::string_view name) {
  if (name == "global") return Space::global;
  if (name == "const") return Space::constant;
  if (name == "shared" || name == "shared::cta" || name == "shared::cluster") return Space::shared;
  if (name == "local") return Space::local;
  if (name == "param" || name == "param::entry" || name == "param::func") return Space::parameter;
  return std::nullopt;
}

int bit_width(Type type) { return type_table[int(type)].bits; }

}  // namespace attnlab::emulator
