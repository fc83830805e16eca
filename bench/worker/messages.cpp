#include "bench/worker/messages.h"

#include <sstream>

#include "core/formats/case_file.h"
#include "scenarios/axes.h"

namespace attnlab::conformance {
namespace {

Tensor number_list(const std::vector<double>& values) {
  return {DType::f64, {std::ssize(values)}, values};
}

template <class... Numbers>
Tensor numbers(Numbers... values) {
  return number_list({static_cast<double>(values)...});
}

bool is_about_running(const Axis& axis) { return axis.group >= AxisGroup::kernel; }

template <class Exception>
void rethrow_as(const TensorFile& reply, const char* key) {
  if (reply.metadata.contains(key)) throw Exception("{}", reply.metadata.at(key));
}

}  // namespace

std::string to_bytes(const TensorFile& message) {
  std::ostringstream stream;
  write_safetensors(stream, message);
  return std::move(stream).str();
}

TensorFile from_bytes(const std::string& bytes) {
  std::istringstream stream(bytes);
  return read_safetensors(stream, std::ssize(bytes));
}

TensorFile pack(const Case& item, const RunOptions& run) {
  TensorFile message = to_tensor_file(item);
  for (const Axis& axis : axes()) {
    if (is_about_running(axis)) message.metadata[axis.name] = axis.get({.run = run});
  }
  message.metadata["seed"] = to_text(run.cache.seed);
  message.metadata["filler"] = to_text(run.cache.filler);
  return message;
}

std::pair<Case, RunOptions> unpack_case(TensorFile message) {
  const auto take = [&](const std::string& name) {
    return message.metadata.extract(name).mapped();
  };
  Point point;
  for (const Axis& axis : axes()) {
    if (is_about_running(axis)) axis.set(point, take(axis.name));
  }
  point.run.cache.seed = parse_integer(take("seed"));
  from_text(take("filler"), point.run.cache.filler);
  return {to_case(std::move(message)), point.run};
}

TensorFile pack(const Script& script) {
  TensorFile message = pack(random_case(script.layer, {{0, 0}}, 0), script.run);
  std::vector<double> operations;
  for (const auto [kind, request, amount] : script.operations) {
    for (const int64_t field : {static_cast<int64_t>(kind), request, amount})
      operations.push_back(static_cast<double>(field));
  }
  message.tensors["operations"] = number_list(operations);
  message.tensors["script"] = numbers(script.probe, script.seed, script.capacity.value_or(0));
  return message;
}

Script unpack_script(TensorFile message) {
  const auto take = [&](const char* name) {
    const std::vector<double> values = message.tensors.extract(name).mapped().values();
    return std::vector<int64_t>(values.begin(), values.end());
  };
  const std::vector<int64_t> operations = take("operations");
  const std::vector<int64_t> fields = take("script");
  const auto [item, run] = unpack_case(std::move(message));
  Script script{item.layer, run, fields[0] != 0, fields[1]};
  if (fields[2] != 0) script.capacity = fields[2];
  for (size_t i = 0; i < operations.size(); i += 3) {
    script.operations.push_back(
        {static_cast<Operation::Kind>(operations[i]), operations[i + 1], operations[i + 2]});
  }
  return script;
}

TensorFile pack(const Output& output) { return {{{"out", output.out}, {"lse", output.lse}}}; }

Output unpack_output(TensorFile message) {
  return {std::move(message.tensors.at("out")), std::move(message.tensors.at("lse"))};
}

TensorFile pack(const Judgement& judgement) {
  return {{{"judgement", numbers(judgement.verdict, judgement.error_ratio)}},
          {{"message", judgement.message}}};
}

Judgement unpack_judgement(const TensorFile& message) {
  const std::vector<double> fields = message.tensors.at("judgement").values();
  return {static_cast<Verdict>(fields[0]), message.metadata.at("message"), fields[1]};
}

TensorFile pack(const Abilities& abilities) {
  std::vector<double> dtypes;
  for (const DType dtype : abilities.dtypes) dtypes.push_back(static_cast<double>(dtype));
  return {{{"dtypes", number_list(dtypes)},
           {"abilities",
            numbers(abilities.features, abilities.merges, abilities.forks, abilities.rolls_back)}},
          {{"name", abilities.name}}};
}

Abilities unpack_abilities(const TensorFile& message) {
  const std::vector<double> fields = message.tensors.at("abilities").values();
  Abilities abilities{.name = message.metadata.at("name"),
                      .features = static_cast<Features>(fields[0]),
                      .batches = true,
                      .paged = true,
                      .merges = fields[1] != 0,
                      .plays = true,
                      .forks = fields[2] != 0,
                      .rolls_back = fields[3] != 0};
  for (const double dtype : message.tensors.at("dtypes").values())
    abilities.dtypes.push_back(static_cast<DType>(dtype));
  return abilities;
}

TensorFile pack_reply(const std::function<TensorFile()>& work) try {
  return work();
} catch (const CacheFull& error) {
  return {.metadata = {{"cache_full", error.what()}}};
} catch (const BadInput& error) {
  return {.metadata = {{"bad_input", error.what()}}};
} catch (const Unsupported& error) {
  return {.metadata = {{"unsupported", error.what()}}};
} catch (const std::exception& error) {  // a plugin's own exceptions too
  return {.metadata = {{"failure", error.what()}}};
}

void rethrow_error(const TensorFile& reply) {
  rethrow_as<CacheFull>(reply, "cache_full");
  rethrow_as<BadInput>(reply, "bad_input");
  rethrow_as<Unsupported>(reply, "unsupported");
  rethrow_as<KernelFailure>(reply, "failure");
}

}  // namespace attnlab::conformance
