// The messages between a driver and `attnlab gate-worker`. docs/gate.md is their public
// description. Fields are only ever added, and a reader ignores those that it does not know.
#pragma once

#include "bench/results/row.h"

namespace attnlab {

inline constexpr int worker_protocol = 1;

struct WorkerRequest {
  std::string op;  ///< hello, resolve, plan, verify, measure or time
  int protocol = worker_protocol;
  Settings axes;
  int64_t seed = 0;
  bool full = false;  ///< verify every row, not a sample
  int repeats = 0;    ///< 0: the worker's choice
};

struct WorkerReply {
  std::string error;  ///< empty, bad_input, unsupported or failure
  std::string message;
  // hello
  int protocol = worker_protocol;
  std::string commit;
  std::vector<std::string> axes;
  // resolve
  std::string kernel, device, hardware, toolchain;
  // verify and measure
  std::vector<Row> rows;
  // time: each repeat of each phase that ran
  std::map<std::string, std::vector<double>> seconds;
};

// As JSON. Decoding throws BadInput.
std::string encode(const WorkerRequest& request);
std::string encode(const WorkerReply& reply);
WorkerRequest decode_request(std::string_view text);
WorkerReply decode_reply(std::string_view text);

}  // namespace attnlab
