// The messages between a driver and `attnlab gate-worker`. docs/gate.md is their public
// description. Fields are only ever added, and a reader ignores those that it does not know.
// The operations of `check` and `replay` pass only between two processes of one build, and are not
// public.
#pragma once

#include "bench/results/row.h"
#include "check/subject.h"
#include "core/formats/safetensors.h"

namespace attnlab {

inline constexpr int worker_protocol = 1;

struct WorkerRequest {
  /// hello, resolve, plan, verify, measure or time; describe, attend, merge, play or
  /// coverage; replay or wait
  std::string op;
  int protocol = worker_protocol;
  Settings axes;
  int64_t seed = 0;
  bool full = false;  ///< verify every row, not a sample
  int repeats = 0;    ///< 0: the worker's choice

  // For `check`.
  Filler poison = Filler::large;
  int64_t spare_pages = 0;
  Contract contract;
  conformance::Script script;  ///< its layer travels in `tensors`, and its RunOptions in `axes`
  TensorFile tensors;

  // For `replay`.
  Settings serving;
  std::string trace;
};

struct WorkerReply {
  std::optional<Failure> failure;  ///< the fields `error` and `message`
  // hello
  int protocol = worker_protocol;
  std::string commit;
  std::vector<std::string> axes;
  // resolve
  std::string kernel, device, hardware, toolchain;
  Features features = 0;
  // verify and measure
  std::vector<Row> rows;
  // time: each repeat of each phase that ran
  std::map<std::string, std::vector<double>> seconds;

  // For `check`.
  conformance::Abilities abilities;
  conformance::Judgement judgement;
  CodeCoverage coverage;
  TensorFile tensors;

  // For `replay`: how far it has come. Its row is in `rows` once it has ended.
  int64_t steps = 0;
  int64_t ended = 0;
};

inline TensorFile to_tensors(const Output& output) {
  return {{{"out", output.out}, {"lse", output.lse}}};
}
inline Output take_output(TensorFile file) {
  return {std::move(file.tensors.at("out")), std::move(file.tensors.at("lse"))};
}

// As JSON and then, if there are tensors, a zero byte and a safetensors file. Decoding throws
// BadInput.
std::string encode(const WorkerRequest& request);
std::string encode(const WorkerReply& reply);
WorkerRequest decode_request(std::string_view text);
WorkerReply decode_reply(std::string_view text);

}  // namespace attnlab
