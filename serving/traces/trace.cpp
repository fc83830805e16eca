#include "serving/traces/trace.h"

#include <algorithm>

#include "core/formats/csv.h"
#include "core/support/text.h"

namespace attnlab {
namespace {

/// Also with a comment or a bracket above the objects, so that the error names that line.
bool is_json(std::string_view text) {
  text.remove_prefix(text.find_first_not_of(" \t\r\n"));
  const auto opens_object = [&] {
    const size_t start = text.find_first_not_of(" \t\r\n[");
    return start != std::string_view::npos && text[start] == '{';
  };
  if (opens_object()) return true;
  const bool may_be_header = take_line(text).find_first_of(",;\t") != std::string_view::npos;
  return !may_be_header && opens_object();
}

/// The result does not depend on the order of the file, but among equal times.
void put_in_order(Trace& trace) {
  std::ranges::stable_sort(trace, {}, &Request::arrival);
  const double start = trace.front().arrival;
  std::map<int64_t, int64_t> sessions;
  std::map<std::pair<int64_t, int64_t>, int64_t> prefixes;
  RequestId id = 0;
  for (Request& request : trace) {
    request.id = id++;
    request.arrival -= start;
    if (request.session) request.session = number_of(sessions, *request.session);
    int64_t before = -1;
    for (int64_t& each : request.prefix_ids) before = each = number_of(prefixes, {before, each});
  }
}

}  // namespace

Trace parse_trace(std::string_view text, const TimeOptions& options) {
  if (text.find('\0') != std::string_view::npos) throw BadInput("not a text file in UTF-8");
  text = without_byte_order_mark(text);
  if (is_blank(text)) throw BadInput("the trace is empty");
  if (options.format && is_json(text)) throw BadInput("--time-format is only for a CSV trace");
  Trace trace = is_json(text) ? read_mooncake_trace(text) : read_csv_trace(text, options);
  if (trace.empty()) throw BadInput("the trace has no requests");
  put_in_order(trace);
  return trace;
}

Trace load_trace(const Path& path, const TimeOptions& options) {
  const std::string text = read_file(path, max_trace_bytes);
  return within(path.string(), [&] { return parse_trace(text, options); });
}

}  // namespace attnlab
