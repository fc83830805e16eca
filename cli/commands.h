#pragma once

#include <CLI/CLI.hpp>

namespace attnlab {

enum class ExitStatus { fine = 0, wrong = 1, bad_input = 2, cannot_run = 3 };

// Each adds a subcommand whose callback does the job and sets `status`. main turns exceptions into
// the other statuses.
void add_sweep_command(CLI::App& app, ExitStatus& status);
void add_check_command(CLI::App& app, ExitStatus& status);
void add_attend_command(CLI::App& app);
void add_mask_command(CLI::App& app);
void add_list_command(CLI::App& app);
void add_replay_command(CLI::App& app, ExitStatus& status);
void add_tune_command(CLI::App& app);
void add_gate_commands(CLI::App& app, ExitStatus& status);
void add_peers_command(CLI::App& app, ExitStatus& status);

}  // namespace attnlab
