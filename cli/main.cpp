#include <algorithm>
#include <cstdio>

#include "bench/results/build_info.h"
#include "cli/commands.h"
#include "cli/flags.h"

namespace attnlab {
namespace {

ExitStatus fail(ExitStatus status, std::string_view message) {
  fmt::print(stderr, "attnlab: {}\n", one_line(message));
  return status;
}

ExitStatus unless_output_is_lost(ExitStatus status) {
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
  return fail(ExitStatus::bad_input, "cannot write all of the standard output");
}

ExitStatus run_command(std::vector<std::string> arguments) {
  ExitStatus status = ExitStatus::fine;
  CLI::App app("A testbed and benchmark for sliding-window attention and KV caches", "attnlab");
  app.set_version_flag("--version", fmt::format("attnlab {} ({})", build_version, build_commit));
  app.require_subcommand(0, 1);
  add_sweep_command(app, status);
  add_check_command(app, status);
  add_attend_command(app);
  add_mask_command(app);
  add_list_command(app);
  add_replay_command(app, status);
  add_tune_command(app);
  add_gate_commands(app, status);
  add_peers_command(app, status);
  try {
    arguments = join_switch_values(std::move(arguments));
    std::ranges::reverse(arguments);  // as CLI11 wants them
    app.parse(arguments);
    if (app.get_subcommands().empty()) throw BadInput("name a command; --help lists them");
    return unless_output_is_lost(status);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return unless_output_is_lost(ExitStatus::fine);
  } catch (const Unsupported& error) {
    return fail(ExitStatus::cannot_run, error.what());
  } catch (const std::bad_alloc&) {
    return fail(ExitStatus::cannot_run, "out of memory");
  } catch (const KernelFailure& error) {
    return fail(ExitStatus::wrong, error.what());
  } catch (const std::runtime_error& error) {  // BadInput, and CLI11's and the file system's errors
    return fail(ExitStatus::bad_input, error.what());
  }
}

}  // namespace
}  // namespace attnlab

int main(int argc, char** argv) {
  return static_cast<int>(attnlab::run_command({argv + 1, argv + argc}));
}
