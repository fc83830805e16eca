// The library's parser and printer take seconds to compile, so only json.cpp calls them.
#pragma once

#include <nlohmann/json.hpp>

namespace attnlab {

using Json = nlohmann::json;

/// Throws Json::exception.
Json parse_json(std::string_view text);

/// On one line. Bytes that are not UTF-8 become the replacement character.
std::string dump_json(const Json& json);

}  // namespace attnlab
