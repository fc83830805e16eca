#include "core/formats/json.h"

namespace attnlab {

Json parse_json(std::string_view text) { return Json::parse(text); }

std::string dump_json(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace attnlab
