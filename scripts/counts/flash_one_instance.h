// Included ahead of a file of FlashAttention's kernels, so that it compiles one instance in place
// of dozens. The switches that SWITCHES_ON names, each between spaces, are on, and all others are
// off. If its host code would have chosen otherwise, the launch throws.
#pragma once

#include <stdexcept>
#include <string_view>

#include "static_switch.h"

#undef BOOL_SWITCH
#define BOOL_SWITCH(condition, name, ...)                                               \
  [&] {                                                                                 \
    constexpr static bool name =                                                        \
        std::string_view(SWITCHES_ON).find(" " #name " ") != std::string_view::npos;    \
    if (bool(condition) != name) throw std::logic_error("built with the wrong " #name); \
    return __VA_ARGS__();                                                               \
  }()

#undef CAUSAL_LOCAL_SWITCH
#define CAUSAL_LOCAL_SWITCH(is_causal, is_local, causal, local, ...) \
  BOOL_SWITCH(is_causal, causal, [&] { BOOL_SWITCH(is_local, local, __VA_ARGS__); })
