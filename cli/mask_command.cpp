#include "check/masks/masks.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "core/support/integer.h"
#include "scenarios/models.h"

namespace attnlab {
namespace {

struct MaskArguments {
  std::optional<int64_t> q_len, kv_len, q_offset;
  std::string model = "none";
  std::string layer = "none";
  Settings attention;
};

void print_mask(MaskArguments arguments) {
  arguments.attention.insert({{"model", arguments.model}, {"layer", arguments.layer}});
  Notes notes;
  const Spec spec = to_point(with_model(arguments.attention, ATTNLAB_LATENT, notes)).layer.spec;
  std::ranges::for_each(notes, print_note);
  validate(spec);
  // By default, long enough for every rule to show.
  const int64_t reach = std::max(
      {spec.window.value_or(0) + spec.sink_tokens, spec.local_block.value_or(0), spec.prefix});
  const int64_t kv_len =
      arguments.kv_len.value_or(arguments.q_len.value_or(std::max<int64_t>(reach + 4, 8)));
  const int64_t q_len = arguments.q_len.value_or(kv_len);
  require_range("kv_len", kv_len, 1, conformance::max_drawn_length);
  require_range("q_len", q_len, 1, conformance::max_drawn_length);
  fmt::print("{}", conformance::show_mask(
                       spec, {q_len, kv_len, arguments.q_offset.value_or(kv_len - q_len)}));
}

}  // namespace

void add_mask_command(CLI::App& app) {
  const auto arguments = std::make_shared<MaskArguments>();
  CLI::App& command =
      *app.add_subcommand("mask", "Draw a mask, and give its parameters in other libraries");
  add_value(command, "--q-len", arguments->q_len, "Queries; by default as many as keys");
  add_value(command, "--kv-len", arguments->kv_len, "Keys; by default as many as queries");
  add_value(command, "--q-offset", arguments->q_offset,
            "The first query's position; by default kv_len - q_len");
  add_value(command, "--model", arguments->model, "A preset, or a Hugging Face config.json");
  add_value(command, "--layer", arguments->layer, "Which of the model's kinds of layer");
  add_axis_flags(command, {AxisGroup::attention}, arguments->attention);
  command.callback([arguments] { print_mask(*arguments); });
}

}  // namespace attnlab
