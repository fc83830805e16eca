#include "cli/commands.h"

namespace attnlab {

void add_gate_commands(CLI::App& /*app*/, ExitStatus& /*status*/) {}

}  // namespace attnlab
