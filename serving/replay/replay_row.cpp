// One row of a replay's CSV. docs/serving.md explains the columns.
#include <algorithm>
#include <cmath>

#include "serving/replay/replay.h"
#include "serving/replay/replay_grid.h"

namespace attnlab {
namespace {

std::string describe_cost(const ModelCost& cost) {
  return fmt::format("{} ms a step and {} ms a token", to_text(cost.per_step.value_or(Duration{})),
                     to_text(cost.per_token.value_or(Duration{})));
}

std::string time_model(const ServingOptions& serving, Clock clock) {
  if (clock == Clock::assumed) {
    return fmt::format("no times: scheduled at an assumed {}", describe_cost(assumed_cost));
  }
  if (clock == Clock::given) return "not measured: the given " + describe_cost(serving.cost);
  const std::string layers = counted(serving.num_layers, "layer") +
                             (serving.all_layers ? " timed as the one that ran" : "");
  if (!serving.cost.is_given()) return "attention only, " + layers;
  return fmt::format("attention of {}, plus the given {}", layers, describe_cost(serving.cost));
}

void add_request_counts(Row& row, const Trace& trace, const ReplayResult& result) {
  const auto total = [&](const Column<int64_t>& figure, const auto& count) {
    int64_t sum = 0;
    for (const Result& request : result.requests) sum += std::invoke(count, request);
    row.set(figure, sum);
  };
  total(column::completed, [](const Result& request) { return !request.refusal; });
  total(column::refused, [](const Result& request) { return request.refusal.has_value(); });
  total(column::prompt_tokens, [&](const Result& request) {
    return request.refusal ? 0 : trace[request.id].prompt_tokens;
  });
  total(column::generated_tokens, &Result::generated_tokens);
  total(column::preemptions, &Result::preemptions);
  total(column::recomputed_tokens, &Result::recomputed_tokens);
  total(column::prefix_hits, [](const Result& request) { return request.reused_tokens > 0; });
  total(column::prefix_hit_tokens, &Result::reused_tokens);
  row.set(column::steps, result.steps);
  row.set(column::largest_batch, result.largest_batch);
  row.set(column::evictions, result.evictions);
}

void add_cache_use(Row& row, const ReplaySetting& setting, const ReplayResult& result) {
  const int64_t slots = result.peak.pages * setting.point.run.cache.page_size;
  row.set(column::cache_bytes, result.cache_bytes);
  row.set(column::peak_cache_bytes, result.peak_cache_bytes);
  row.set(column::state_bytes, result.peak_state_bytes);
  row.set(column::fragmentation, static_cast<double>(result.peak.empty_slots) /
                                     static_cast<double>(std::max<int64_t>(1, slots)));
}

/// By nearest rank; `values` are not empty.
double percentile(std::vector<double> values, double percent) {
  const double rank = std::ceil(percent * static_cast<double>(values.size()) / 100);
  const auto place = values.begin() + std::max<int64_t>(0, std::llround(rank) - 1);
  std::ranges::nth_element(values, place);
  return *place;
}

void add_latencies(Row& row, const ReplayResult& result) {
  row.set(column::duration_s, result.seconds);
  row.set(column::generated_per_s, row.number(column::generated_tokens) / result.seconds);
  row.set(column::prompt_tokens_per_s, row.number(column::prompt_tokens) / result.seconds);
  row.set(column::requests_per_s, row.number(column::completed) / result.seconds);
  if (!result.to_first_token.empty()) {
    row.set(column::ttft_p50_ms, 1e3 * percentile(result.to_first_token, 50));
    row.set(column::ttft_p99_ms, 1e3 * percentile(result.to_first_token, 99));
  }
  if (!result.between_tokens.empty()) {
    row.set(column::tbt_p50_ms, 1e3 * percentile(result.between_tokens, 50));
    row.set(column::tbt_p99_ms, 1e3 * percentile(result.between_tokens, 99));
  }
}

}  // namespace

Row make_replay_row(const ReplaySetting& setting, const Trace& trace, const ReplayResult& result,
                    const Provenance& provenance) {
  Row row = row_heading(to_settings(setting), Phase::replay);
  add_outcome(row, result.status, result.reason, result.verification, provenance);
  row.set(column::requests, std::ssize(trace));
  if (result.requests.empty()) return row;

  add_request_counts(row, trace, result);
  add_cache_use(row, setting, result);
  row.set(column::time_model, time_model(setting.serving, result.clock));
  const bool has_times = result.clock != Clock::assumed && result.seconds > 0;
  if (result.status == Status::ok && has_times) add_latencies(row, result);
  return row;
}

std::string summarise_replay(std::span<const Row> rows) {
  std::vector<AnyColumn> shown{
      column::status,          column::completed,         column::refused,
      column::generated_per_s, column::ttft_p50_ms,       column::ttft_p99_ms,
      column::tbt_p50_ms,      column::tbt_p99_ms,        column::peak_cache_bytes,
      column::evictions,       column::recomputed_tokens, column::prefix_hits};
  std::erase_if(shown, [&](const AnyColumn& figure) {
    return std::ranges::none_of(rows, [&](const Row& row) { return row.has(figure); });
  });
  const auto has_state = [](const Row& row) {
    return row.has(column::state_bytes) && row[column::state_bytes] > 0;
  };
  if (std::ranges::any_of(rows, has_state)) shown.push_back(column::state_bytes);
  const std::vector<std::string> labels = labels_of(list_of(rows), of_replay);
  Table table{names_of(shown)};
  if (rows.size() > 1) table.front().insert(table.front().begin(), "setting");
  std::vector<std::string> notes;
  const auto note = [&](const std::string& text) {
    if (std::ranges::count(notes, text) == 0) notes.push_back(text);
  };
  for (size_t i = 0; i < rows.size(); ++i) {
    const Row& row = rows[i];
    std::vector<std::string>& line = table.emplace_back(rows.size() > 1 ? 1 : 0, labels[i]);
    for (const AnyColumn& figure : shown) {
      const bool is_size = figure.name.ends_with("_bytes") && row.has(figure);
      line.push_back(is_size ? format_bytes(row[Column<int64_t>{figure}]) : row.text(figure));
    }
    if (row.has(column::time_model)) note("Clock: " + row[column::time_model] + "\n");
    if (!row.has(column::reason)) continue;
    note(fmt::format("{}{}{}\n", one_line(labels[i]), labels[i].empty() ? "" : ": ",
                     row[column::reason]));
  }
  return format_table(table) + join(notes, "");
}

}  // namespace attnlab
