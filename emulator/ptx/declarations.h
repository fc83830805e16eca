// The grammar that modules and function bodies share.
#pragma once

#include "emulator/ptx/lexer.h"
#include "emulator/ptx/syntax.h"

namespace attnlab::emulator {

/// A literal, or a name (left as a symbol) with an optional offset.
Operand parse_value(Lexer& lexer);

bool at_variable(const Lexer& lexer);
/// From the state space to the end of the initializer.
Variable parse_variable(Lexer& lexer);

}  // namespace attnlab::emulator
