#include "cli/commands.h"

namespace attnlab {

void add_serving_commands(CLI::App& /*app*/, ExitStatus& /*status*/) {}

}  // namespace attnlab
