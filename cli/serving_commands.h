#pragma once

#include "cli/commands.h"

namespace attnlab {

void add_replay_command(CLI::App& app, ExitStatus& status);
void add_tune_command(CLI::App& app);

}  // namespace attnlab
