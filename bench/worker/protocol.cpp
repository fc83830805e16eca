#include "bench/worker/protocol.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "core/formats/json.h"

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(attnlab_emulator_coverage, instructions, instructions_reached,
                                   directions, directions_reached)

namespace attnlab {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Contract, attends_twice, one_processor)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CodeCoverage, counts, unreached)

namespace conformance {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Operation, kind, request, amount)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Exercised, lse, fork, rollback, refusal)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Abilities, name, dtypes, features, origin,
                                                tensor_cores, is_screen, attends, batches, paged,
                                                merges, runs_cache_scripts, forks, rolls_back,
                                                is_emulated)

void to_json(Json& json, const Script& script) {
  json = {script.data,
          script.seed,
          script.capacity.value_or(0),
          script.operations,
          to_settings(script.conventions),
          script.conventions.precision.tensor_cores};
}

void from_json(const Json& json, Script& script) {
  auto declared = json.at(4).get<Settings>();
  script = {.data = json.at(0),
            .seed = json.at(1),
            .operations = json.at(3),
            .conventions = take_conventions(declared)};
  if (json.at(2) != 0) script.capacity = json.at(2).get<int64_t>();
  script.conventions.precision.tensor_cores = json.at(5);
}

// Of the place of an error, only what decides its severity is sent.
void to_json(Json& json, const Judgement& judgement) {
  json = {judgement.verdict,   judgement.message,   judgement.error_ratio,
          judgement.undecided, judgement.exercised, judgement.request};
  if (judgement.worst) json.insert(json.end(), {judgement.worst->actual, judgement.worst->size});
}

// JSON has no infinity, and holds null in its place.
void from_json(const Json& json, Judgement& judgement) {
  const auto number = [&](size_t at) {
    return json.at(at).is_null() ? HUGE_VAL : json.at(at).get<double>();
  };
  judgement = {.verdict = json.at(0),
               .message = json.at(1),
               .error_ratio = number(2),
               .undecided = json.at(3),
               .exercised = json.at(4),
               .request = json.at(5)};
  if (json.size() > 6) judgement.worst = {.actual = number(6), .size = number(7)};
}

}  // namespace conformance

void to_json(Json& json, const Row& row) { json = row.cells(); }
void from_json(const Json& json, Row& row) { row = json.get<Cells>(); }

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(WorkerRequest, op, protocol, axes, seed, full,
                                                repeats, poison, spare_pages, contract, script,
                                                serving, trace)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(WorkerReply, protocol, commit, axes, kernel, device,
                                                hardware, toolchain, features, rows, seconds,
                                                abilities, judgement, coverage, steps, ended)

namespace {

/// In the order of Blame.
constexpr std::array<std::string_view, 3> error_names{"bad_input", "unsupported", "failure"};

/// A plugin's names and reasons may be any bytes, which are replaced where they are not UTF-8.
std::string dump_message(const Json& json, const TensorFile& tensors) {
  std::ostringstream stream;
  stream << dump_json(json);
  if (!tensors.tensors.empty()) write_safetensors(stream << '\0', tensors);
  return std::move(stream).str();
}

template <class Message>
Message parse_message(std::string_view text) try {
  const size_t end = text.find('\0');
  const Json json = parse_json(text.substr(0, end));
  auto message = json.get<Message>();
  if (end != std::string_view::npos) {
    std::istringstream stream(std::string(text.substr(end + 1)));
    message.tensors = read_safetensors(stream, static_cast<int64_t>(text.size() - end - 1));
  }
  if constexpr (std::same_as<Message, WorkerReply>) {
    if (const std::string error = json.value("error", ""); !error.empty()) {
      // A kind of error from a later release counts as the last.
      const auto* name = std::find(error_names.begin(), error_names.end() - 1, error);
      message.failure = {static_cast<Blame>(name - error_names.begin()), json.value("message", "")};
    }
  }
  return message;
} catch (const Json::exception& error) {
  throw BadInput("not a message of the worker protocol: {}", error.what());
}

}  // namespace

std::string encode(const WorkerRequest& request) { return dump_message(request, request.tensors); }

std::string encode(const WorkerReply& reply) {
  Json json = reply;
  json["error"] = reply.failure ? error_names.at(static_cast<size_t>(reply.failure->blame)) : "";
  json["message"] = reply.failure ? reply.failure->reason : "";
  return dump_message(json, reply.tensors);
}

WorkerRequest decode_request(std::string_view text) { return parse_message<WorkerRequest>(text); }
WorkerReply decode_reply(std::string_view text) { return parse_message<WorkerReply>(text); }

}  // namespace attnlab
