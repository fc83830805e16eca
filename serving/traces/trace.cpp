#include "serving/traces/trace.h"

#include <algorithm>

#include "core/support/text.h"
#include "serving/traces/trace_formats.h"

namespace attnlab {
namespace {

/// Those that are not blank.
std::vector<TraceLine> numbered_lines(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::vector<TraceLine> lines;
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    if (line.find_first_not_of(" \t") != std::string_view::npos) lines.push_back({number, line});
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
  }
  return lines;
}

/// Also with a comment or a bracket above the objects, so that the error names that line.
bool is_json(std::span<const TraceLine> lines) {
  const auto opens_object = [](const TraceLine& line) {
    const size_t start = line.text.find_first_not_of(" \t[");
    return start != std::string_view::npos && line.text[start] == '{';
  };
  const bool may_be_header = lines[0].text.find_first_of(",;\t") != std::string_view::npos;
  return opens_object(lines[0]) || (!may_be_header && lines.size() > 1 && opens_object(lines[1]));
}

/// Numbers things in the order in which they are first asked for.
template <class Key>
int64_t number_of(std::map<Key, int64_t>& numbers, const Key& key) {
  return numbers.try_emplace(key, std::ssize(numbers)).first->second;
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
    for (int64_t& block : request.blocks) before = block = number_of(prefixes, {before, block});
  }
}

}  // namespace

Trace parse_trace(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) throw BadInput("not a text file in UTF-8");
  const std::vector<TraceLine> lines = numbered_lines(text);
  if (lines.empty()) throw BadInput("the trace is empty");
  Trace trace = is_json(lines) ? read_mooncake_trace(lines) : read_csv_trace(lines);
  if (trace.empty()) throw BadInput("the trace has no requests");
  put_in_order(trace);
  return trace;
}

Trace load_trace(const Path& path) {
  const std::string text = read_file(path, max_trace_bytes);
  return within(path.string(), [&] { return parse_trace(text); });
}

}  // namespace attnlab
