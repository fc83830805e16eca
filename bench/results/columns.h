// The one table of columns, for every CSV that attnlab writes. docs/results.md, serving.md,
// gate.md, peers.md and tune.md say what they mean.
#pragma once

#include <cstdint>

#include "core/run/counters.h"
#include "core/support/text.h"

namespace attnlab {

enum class Phase { prefill, decode, append, replay };
enum class Status { ok, wrong, skipped };

// In the order of the enums.
inline const std::vector<std::string> phase_names{"prefill", "decode", "append", "replay"};
inline const std::vector<std::string> status_names{"ok", "wrong", "skipped"};

inline const std::string& name_of(Phase phase) { return phase_names[static_cast<size_t>(phase)]; }
inline const std::string& name_of(Status status) {
  return status_names[static_cast<size_t>(status)];
}

/// The command that writes a file. A set of them is their bitwise or.
enum FileKind : unsigned { of_sweep = 1, of_replay = 2, of_gate = 4, of_race = 8, of_tune = 16 };

/// What the reader accepts in a cell.
enum class CellType {
  text,
  phase,
  status,
  count,        ///< a whole number from 0 up
  real,         ///< a finite number from 0 up
  real_or_inf,  ///< or "inf"
  option,       ///< what the axis of that name takes
};

/// When growth of a figure fails `compare`.
enum class Gated {
  unexamined,
  always,
  same_code_path,  ///< on other hardware a kernel may take another, with other needs
  same_toolchain,
  only_shown,
};

struct AnyColumn {
  std::string name;
  unsigned files = 0;  ///< the FileKinds that have it
  CellType type = CellType::text;
  const char* format = "{}";  ///< of a real number
  Gated gated = Gated::unexamined;
  bool is_axis = false;  ///< it says what ran, not what came of it
};

/// A column whose cells are set and read as `Value`.
template <class Value>
struct Column : AnyColumn {};

/// The columns that any of these FileKinds has, in their order.
std::vector<AnyColumn> columns_of(unsigned files);

namespace column {

/// Appends a row to the table, so that the order of the lines below is that of the files.
AnyColumn add(AnyColumn column);

inline Column<std::string> text(const char* name, unsigned files) { return {add({name, files})}; }
inline Column<bool> flag(const char* name, unsigned files) { return {add({name, files})}; }
inline Column<int64_t> count(const char* name, unsigned files, Gated gated = Gated::unexamined) {
  return {add({.name = name, .files = files, .type = CellType::count, .gated = gated})};
}
inline Column<double> real(const char* name, unsigned files, const char* format) {
  return {add({name, files, CellType::real, format})};
}
inline Column<std::string> replay_axis(const char* name) {
  return {add({.name = name, .files = of_replay, .type = CellType::option, .is_axis = true})};
}

/// The column of one of counter_fields.
Column<int64_t> counter(std::uint64_t Counters::*field);

inline constexpr unsigned all_but_tune = of_sweep | of_replay | of_gate | of_race;

// What ran.
inline const auto schema = count("schema", of_sweep | of_replay);
inline const Column<Phase> phase{add({"phase", all_but_tune, CellType::phase})};
inline const auto trace = replay_axis("trace");
inline const AnyColumn all_axes = add({"(one for each of axes())"});
inline const auto policy = replay_axis("policy");
inline const auto max_batch = replay_axis("max_batch");
inline const auto batch_timeout = replay_axis("batch_timeout");
inline const auto token_budget = replay_axis("token_budget");
inline const auto max_caches = replay_axis("max_caches");
inline const auto memory = replay_axis("memory");
inline const auto prefix_reuse = replay_axis("prefix_reuse");
inline const auto num_layers = replay_axis("num_layers");
inline const auto step_cost = replay_axis("step_cost");
inline const auto token_cost = replay_axis("token_cost");
inline const Column<double> rate{
    add({.name = "rate", .files = of_replay, .type = CellType::real, .is_axis = true})};
inline const auto peer = text("peer", of_race);
inline const auto chunk = count("chunk", of_tune);  // in other files, these two are among all_axes
inline const auto batch = count("batch", of_tune);

// Whether it was right.
inline const Column<Status> status{
    add({"status", of_sweep | of_replay | of_race, CellType::status})};
inline const Column<double> error_ratio{
    add({"error_ratio", of_sweep | of_replay, CellType::real_or_inf, "{:.4g}"})};
inline const auto quantization_error_pct = real("quantization_error_pct", of_sweep, "{:.4g}");
inline const auto rows_checked = count("rows_checked", of_sweep | of_replay);

// The verdicts of gate, race-peers and tune.
inline const auto verdict = text("verdict", of_gate);
inline const auto ratio = real("ratio", of_gate, "{:.4f}");
inline const auto ratio_low = real("ratio_low", of_gate, "{:.4f}");
inline const auto ratio_high = real("ratio_high", of_gate, "{:.4f}");
inline const auto pairs = count("pairs", of_gate);
inline const auto baseline_us = real("baseline_us", of_gate, "{:.1f}");
inline const auto candidate_us = real("time_us", of_gate, "{:.1f}");
inline const auto baseline_kernel = text("baseline_kernel", of_gate);
inline const auto speedup = real("speedup", of_race, "{:.3f}");
inline const auto speedup_low = real("speedup_low", of_race, "{:.3f}");
inline const auto speedup_high = real("speedup_high", of_race, "{:.3f}");
inline const auto rounds = count("rounds", of_race);
inline const auto fits = flag("fits", of_tune);
inline const auto recommended = flag("recommended", of_tune);
inline const auto batch_that_fits = count("largest_batch", of_tune);

// Speed.
inline const auto time_us = real("time_us", of_sweep | of_race, "{:.3f}");
inline const auto noise_pct = real("noise_pct", of_sweep, "{:.2f}");
inline const auto repeats = count("repeats", of_sweep);
inline const auto tokens_per_s = real("tokens_per_s", of_sweep | of_tune, "{:.1f}");
inline const auto stall_ms = real("stall_ms", of_tune, "{:.3f}");
inline const auto gflops = real("gflops", of_sweep, "{:.6g}");
inline const auto gb_per_s = real("gb_per_s", of_sweep, "{:.6g}");
inline const auto pct_of_limit = real("pct_of_limit", of_sweep, "{:.4g}");
inline const auto peak_gflops = real("peak_gflops", of_sweep, "{:.6g}");
inline const auto peak_gb_per_s = real("peak_gb_per_s", of_sweep, "{:.6g}");
inline const auto flops = count("flops", of_sweep);
inline const auto kv_bytes = count("kv_bytes", of_sweep);

// The two sides of a race.
inline const auto peer_time_us = real("peer_time_us", of_race, "{:.3f}");
inline const auto own_gflops = real("gflops", of_race, "{:.4g}");
inline const auto peer_gflops = real("peer_gflops", of_race, "{:.4g}");
inline const auto own_gb_per_s = real("gb_per_s", of_race, "{:.4g}");
inline const auto peer_gb_per_s = real("peer_gb_per_s", of_race, "{:.4g}");
inline const auto own_error_ratio = real("error_ratio", of_race, "{:.4g}");
inline const auto peer_error_ratio = real("peer_error_ratio", of_race, "{:.4g}");

// What a replay served, and how fast.
inline const auto requests = count("requests", of_replay);
inline const auto completed = count("completed", of_replay);
inline const auto refused = count("refused", of_replay);
inline const auto prompt_tokens = count("prompt_tokens", of_replay);
inline const auto generated_tokens = count("generated_tokens", of_replay);
inline const auto duration_s = real("duration_s", of_replay, "{:.6g}");
inline const auto generated_per_s = real("tokens_per_s", of_replay, "{:.6g}");
inline const auto prompt_tokens_per_s = real("prompt_tokens_per_s", of_replay, "{:.6g}");
inline const auto requests_per_s = real("requests_per_s", of_replay, "{:.6g}");
inline const auto ttft_p50_ms = real("ttft_p50_ms", of_replay, "{:.3f}");
inline const auto ttft_p99_ms = real("ttft_p99_ms", of_replay, "{:.3f}");
inline const auto tbt_p50_ms = real("tbt_p50_ms", of_replay, "{:.3f}");
inline const auto tbt_p99_ms = real("tbt_p99_ms", of_replay, "{:.3f}");
inline const auto time_model = text("time_model", of_replay);
inline const auto steps = count("steps", of_replay);
inline const auto largest_batch = count("largest_batch", of_replay);

// Memory.
inline const auto weights_bytes = count("weights_bytes", of_tune);
inline const auto kv_local_bytes = count("kv_local_bytes", of_tune);
inline const auto kv_global_bytes = count("kv_global_bytes", of_tune);
inline const auto activations_bytes = count("activations_bytes", of_tune);
inline const auto logits_bytes = count("logits_bytes", of_tune);
inline const auto scores_bytes = count("scores_bytes", of_tune);
inline const auto cache_bytes = count("cache_bytes", of_sweep | of_replay, Gated::always);
inline const auto workspace_bytes =
    count("workspace_bytes", of_sweep | of_tune, Gated::same_code_path);
inline const auto total_bytes = count("total_bytes", of_tune);
inline const auto peak_cache_bytes = count("peak_cache_bytes", of_replay);
inline const auto fragmentation = real("fragmentation", of_replay, "{:.4g}");

// Counts of events.
inline const AnyColumn all_counters = add({"(one for each of counter_fields)"});
inline const auto evictions = count("evictions", of_replay);
inline const auto preemptions = count("preemptions", of_replay);
inline const auto recomputed_tokens = count("recomputed_tokens", of_replay);
inline const auto prefix_hits = count("prefix_hits", of_replay);
inline const auto prefix_hit_tokens = count("prefix_hit_tokens", of_replay);

// Where and how the row was made.
inline const auto variant = text("variant", of_sweep | of_race);
inline const auto peer_variant = text("peer_variant", of_race);
inline const auto peer_tuning = text("peer_tuning", of_race);
inline const auto hardware = text("hardware", all_but_tune);
inline const auto toolchain = text("toolchain", of_sweep | of_replay | of_race);
inline const auto commit = text("commit", of_sweep | of_replay | of_race);
inline const auto seed = text("seed", of_sweep | of_replay);
inline const auto sweep_id = text("sweep_id", of_sweep);
inline const auto shard = text("shard", of_sweep);
inline const auto shard_rows = count("shard_rows", of_sweep);
inline const auto reason = text("reason", all_but_tune);

// The rest come last, so that every earlier column keeps its place.
inline const auto plan_us = real("plan_us", of_sweep, "{:.3f}");

// How it stands among its rivals.
inline const auto standing = text("standing", of_sweep | of_tune);
inline const auto slowdown = real("slowdown", of_sweep | of_tune, "{:.4f}");
inline const auto slowdown_low = real("slowdown_low", of_sweep | of_tune, "{:.4f}");
inline const Column<double> slowdown_high{
    add({"slowdown_high", of_sweep | of_tune, CellType::real_or_inf, "{:.4f}"})};
inline const auto yardstick = count("yardstick", of_sweep);
inline const auto yardstick_ratio = real("yardstick_ratio", of_sweep, "{:.6g}");
inline const auto yardstick_low = real("yardstick_low", of_sweep, "{:.6g}");
inline const Column<double> yardstick_high{
    add({"yardstick_high", of_sweep, CellType::real_or_inf, "{:.6g}"})};
inline const auto contest = text("contest", of_sweep);
inline const auto state_bytes = count("state_bytes", of_replay | of_tune);

// Those of all_axes that code reads by name.
inline const Column<std::string> dtype{{"dtype"}}, kv_dtype{{"kv_dtype"}}, window{{"window"}},
    kernel{{"kernel"}}, device{{"device"}}, tuning{{"tuning"}};
inline const Column<int64_t> context{{"context"}}, prompt{{"prompt"}}, decode{{"decode"}},
    threads{{"threads"}};

}  // namespace column
}  // namespace attnlab
