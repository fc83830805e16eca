#include "core/formats/csv.h"
#include "core/formats/json.h"
#include "core/support/integer.h"
#include "core/support/text.h"
#include "serving/traces/trace.h"

namespace attnlab {
namespace {

double mooncake_number(const Json& object, const char* key) {
  if (!object.contains(key)) throw BadInput("{} is missing", key);
  const Json& value = object.at(key);
  if (!value.is_number()) throw BadInput("{} must be a number, not {}", key, value.type_name());
  return value.get<double>();
}

int64_t mooncake_length(const Json& object, const char* key) {
  const double length = mooncake_number(object, key);
  if (length < 0 || length > max_position || length != std::floor(length)) {
    throw BadInput("{} must be a whole number from 0 to {}, got {}", key, max_position, length);
  }
  return static_cast<int64_t>(length);
}

constexpr auto bad_ids = "hash_ids must be a list of whole numbers, such as [4, 7]";

PrefixIds mooncake_prefix_ids(const Json& ids, int64_t prompt_tokens) {
  if (ids.is_null()) return {};
  const auto is_id = [](const Json& id) { return id.is_number_integer(); };
  if (!ids.is_array() || !std::all_of(ids.begin(), ids.end(), is_id)) throw BadInput(bad_ids);
  if (std::ssize(ids) > ceil_div(prompt_tokens, tokens_per_prefix_id)) {
    throw BadInput("hash_ids has {} ids for {} tokens, but each stands for {}", ids.size(),
                   prompt_tokens, tokens_per_prefix_id);
  }
  return ids.get<PrefixIds>();
}

Json mooncake_object(std::string_view line) {
  try {
    if (Json object = parse_json(line); object.is_object()) return object;
  } catch (const Json::exception&) {  // it gets the same message
  }
  throw BadInput("expected one whole JSON object on each line");
}

Request mooncake_request(std::string_view line) {
  const Json object = mooncake_object(line);
  Request request{.arrival = mooncake_number(object, "timestamp") / 1e3,
                  .prompt_tokens = mooncake_length(object, "input_length"),
                  .max_new_tokens = mooncake_length(object, "output_length")};
  require_plausible_time(request.arrival);
  if (object.contains("hash_ids"))
    request.prefix_ids = mooncake_prefix_ids(object.at("hash_ids"), request.prompt_tokens);
  return request;
}

}  // namespace

PrefixIds parse_hash_ids(std::string_view text, int64_t prompt_tokens) try {
  return mooncake_prefix_ids(parse_json(text), prompt_tokens);
} catch (const Json::exception&) {
  throw BadInput(bad_ids);
}

Trace read_mooncake_trace(std::string_view text) {
  Trace trace;
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    if (is_blank(line)) continue;
    trace.push_back(within(fmt::format("line {}", number), [&] { return mooncake_request(line); }));
  }
  return trace;
}

}  // namespace attnlab
