// Results files made up for tests.
#pragma once

#include "core/formats/csv.h"
#include "tests/support/assertions.h"
#include "tests/support/cells.h"
#include "tests/support/command.h"

namespace attnlab {

inline const std::vector<std::string>& result_columns() {
  static const std::vector<std::string> names = names_of(columns_of(of_sweep));
  return names;
}

/// A plausible timed row at these axes, with `cells` over it.
inline Row sample_row(Settings settings, const Cells& cells = {}) {
  settings.insert({{"kernel", "cpu"}, {"device", "cpu"}, {"threads", "2"}, {"prompt", "64"}});
  Cells row = cells;
  row.merge(to_settings(to_point(settings)));
  row.insert({{"schema", "1"},
              {"phase", "prefill"},
              {"status", "ok"},
              {"error_ratio", "0.25"},
              {"time_us", "100.5"},
              {"noise_pct", "1.5"},
              {"tokens_per_s", "1000"},
              {"gflops", "50"},
              {"peak_gflops", "400"},
              {"peak_gb_per_s", "40"},
              {"flops", "5000000"},
              {"kv_bytes", "20000"},
              {"cache_bytes", "1000"},
              {"workspace_bytes", "1000"},
              {"variant", "wide"},
              {"hardware", "Zen"},
              {"toolchain", "g++ 12"}});
  return row;
}

inline std::string csv_of(const std::vector<Row>& rows,
                          const std::vector<std::string>& columns = result_columns()) {
  return format_rows(rows, columns);
}

inline std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

/// Flags for the smallest layer, which the unruly plugin gets right.
inline const std::string one_token =
    " --q-heads 1 --kv-heads 1 --head-dim 8 --dtype f32 --prompt 1 --threads 1 ";

}  // namespace attnlab
