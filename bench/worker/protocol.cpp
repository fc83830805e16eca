#include "bench/worker/protocol.h"

#include <nlohmann/json.hpp>

namespace attnlab {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(WorkerRequest, op, protocol, axes, seed, full,
                                                repeats)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(WorkerReply, error, message, protocol, commit, axes,
                                                kernel, device, hardware, toolchain, rows, seconds)

namespace {

/// A plugin's names and reasons may be any bytes.
std::string dump_message(const nlohmann::json& message) {
  return message.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <class Message>
Message parse_message(std::string_view text) try {
  return nlohmann::json::parse(text).get<Message>();
} catch (const nlohmann::json::exception& error) {
  throw BadInput("not a message of the worker protocol: {}", error.what());
}

}  // namespace

std::string encode(const WorkerRequest& request) { return dump_message(request); }
std::string encode(const WorkerReply& reply) { return dump_message(reply); }
WorkerRequest decode_request(std::string_view text) { return parse_message<WorkerRequest>(text); }
WorkerReply decode_reply(std::string_view text) { return parse_message<WorkerReply>(text); }

}  // namespace attnlab
