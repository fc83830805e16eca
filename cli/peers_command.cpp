#include "bench/gate/timing_gate.h"
#include "bench/peers/race.h"
#include "cli/commands.h"
#include "cli/flags.h"

namespace attnlab {
namespace {

struct PeersArguments {
  std::vector<std::string> peers;
  GridArguments grid;
  RaceOptions options;
  std::optional<Path> output;
};

ExitStatus race(const PeersArguments& arguments) {
  require_safe_output(arguments.output, {arguments.grid.scenario});
  RaceOptions options = arguments.options;
  for (const std::string& peer : arguments.peers) options.peers.push_back(worker_for(peer, {}));
  const auto save = [&](std::span<const Row> rows) {
    if (arguments.output)
      write_file(*arguments.output, format_rows(rows, names_of(columns_of(of_race))));
  };
  // A pipe cannot be rewritten, so it gets the rows once.
  const bool is_stream = arguments.output && std::filesystem::is_other(*arguments.output);
  if (!is_stream) options.save = save;
  const std::vector<Row> rows = race_peers(arguments.grid.points("peaks", {}), options);
  if (is_stream) save(rows);
  fmt::print("{}", format_race_table(rows));
  const Tally counts = tally(rows);
  if (counts.wrong > 0) return ExitStatus::wrong;
  return counts.ok > 0 ? ExitStatus::fine : ExitStatus::cannot_run;
}

}  // namespace

// Unlisted: scripts/race-peers is the way in.
void add_peers_command(CLI::App& app, ExitStatus& status) {
  const auto arguments = std::make_shared<PeersArguments>();
  CLI::App& command =
      *app.add_subcommand("race-peers", "Time the CPU kernel against other libraries")->group("");
  command.add_option("--peer", arguments->peers, "A worker program or a plugin")
      ->allow_extra_args(false)
      ->required();
  add_value(command, "--rounds", arguments->options.rounds,
            "Turns that each side gets; 5 by default");
  add_path(command, "-o,--output", arguments->output, "Also write the ratios as CSV");
  add_grid_flags(command, arguments->grid, "peaks");
  command.callback([arguments, &status] { status = race(*arguments); });
}

}  // namespace attnlab
