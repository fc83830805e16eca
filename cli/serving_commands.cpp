#include "cli/serving_commands.h"

namespace attnlab {

void add_serving_commands(CLI::App& app, ExitStatus& status) {
  add_replay_command(app, status);
  add_tune_command(app);
}

}  // namespace attnlab
