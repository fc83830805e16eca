// The exact figures of emulated launches. attnlab/emulator.h says what each one counts.
#pragma once

#include <attnlab/emulator.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace attnlab {

using Counters = attnlab_emulator_counters;

struct CounterField {
  const char* name;
  std::uint64_t Counters::*field;
  bool is_peak = false;  ///< several launches have the largest of their figures, not the sum
};

/// In the order of their columns in a results file.
inline constexpr std::array<CounterField, 9> counter_fields{{
    {"instructions", &Counters::instructions},
    {"sectors_read", &Counters::sectors_read},
    {"sectors_written", &Counters::sectors_written},
    {"bank_conflicts", &Counters::bank_conflicts},
    {"mma_instructions", &Counters::mma_instructions},
    {"barriers", &Counters::barriers},
    {"registers", &Counters::registers, true},
    {"spill_bytes", &Counters::spill_bytes, true},
    {"shared_bytes", &Counters::shared_bytes, true},
}};
static_assert(sizeof(Counters) == sizeof(size_t) + counter_fields.size() * sizeof(std::uint64_t));

inline void accumulate(Counters& total, const Counters& more) {
  for (const auto& [name, field, is_peak] : counter_fields) {
    total.*field = is_peak ? std::max(total.*field, more.*field) : total.*field + more.*field;
  }
}

}  // namespace attnlab
