#include "bench/worker/worker.h"

#include "bench/sweep/sweep.h"

#include "scenarios/grid.h"
#include "tests/gate/sample_rows.h"

namespace attnlab {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Worker, SweepOutlivesAPluginThatCrashesHangsOrExits) {
  const ScratchFolder folder;
  // One sweep for the hang, so that its short timeout cannot hit anything else on a busy machine.
  const std::string sweep = "sweep --repeats 1 --plugin " UNRULY_PLUGIN + one_token;
  const CommandResult result = run_attnlab(folder, sweep + "--batch 2,4,5,6,7,9");
  EXPECT_EQ(result.status, 1);
  std::vector<std::string> endings;
  for (const Row& row : parse_results(result.out)) {
    EXPECT_EQ(cell(row, "kernel"), "unruly");
    EXPECT_NE(cell(row, "hardware"), "");
    if (cell(row, "phase") == "prefill")
      endings.push_back(cell(row, "status") + " " + cell(row, "reason"));
  }
  EXPECT_THAT(endings,
              ElementsAre("wrong it crashed: Aborted", HasSubstr("wrong request 0, query 0"),
                          "wrong it exited with status 7", HasSubstr("skipped no <b>sixes"), "ok ",
                          HasSubstr("wrong right at first, but not when called again")));
  EXPECT_THAT(run_attnlab(folder, sweep + "--batch 3 --timeout 1").out,
              HasSubstr("it hung: no answer within 1 s"));
}

TEST(Worker, ReplayOutlivesAPluginThatCrashesHangsOrExits) {
  const ScratchFolder folder;
  folder.write("trace.csv", "time,prompt,output\n0,1,1\n0,1,1\n0,1,1\n0,1,1\n0,1,1\n");
  const auto endings = [&](const std::string& flags) {
    const CommandResult result = run_attnlab(
        folder,
        "replay trace.csv --q-heads 1 --kv-heads 1 --dtype f32 --plugin " UNRULY_PLUGIN + flags);
    EXPECT_EQ(result.status, 1);
    std::vector<std::string> found;
    for (const Row& row : parse_results(result.out))
      found.push_back(cell(row, "status") + " " + cell(row, "reason"));
    return found;
  };
  EXPECT_THAT(endings(" --max-batch 2,5,1"),
              ElementsAre("wrong it crashed: Aborted", "wrong it exited with status 7", "ok "));
  EXPECT_THAT(endings(" --max-batch 3 --timeout 2"),
              ElementsAre("wrong it hung: step 1 took more than 2 s"));
}

TEST(Worker, ReplaysAsThisProcessWould) {
  const ScratchFolder folder;
  const std::string replay =
      "replay generated --limit 6 --sessions 2 --mean-prompt 30 --mean-output 3 --model gpt-oss "
      "--q-heads 2 --kv-heads 1 --policy single --seed 3 --memory 1MiB --rate 7";
  const Row here = parse_results(run_attnlab(folder, replay).out).at(0);
  const Row there = parse_results(run_attnlab(folder, replay + " --timeout 600").out).at(0);
  for (const AnyColumn& each : columns_of(of_replay)) {
    if (each.type != CellType::real || each.is_axis) {
      EXPECT_EQ(there.text(each), here.text(each)) << each.name;
    }
  }
}

TEST(Worker, RunsTheSamePointAsThisProcessWould) {
  const Point point = expand({Grid{}}, {{"model", {"gpt-oss"}},
                                        {"prompt", {"5"}},
                                        {"alibi", {"true"}},
                                        {"layout", {"hnd"}},
                                        {"token_pad", {"8"}},
                                        {"kernel", {"reference"}},
                                        {"device", {"cpu"}}})[0];
  const MeasureOptions untimed{.seed = 5, .repeats = 0};
  const SweepOptions options{.quiet = true, .measure = untimed};
  Worker worker({.program = ATTNLAB_PROGRAM});
  CatalogRunner here;
  const std::vector<Row> rows = run_sweep({point}, here, options);
  EXPECT_EQ(cell(rows.at(0), "rows_checked"), "5");
  EXPECT_EQ(run_sweep({point}, worker, options), rows);
}

TEST(Worker, AnswersBadRequestsAndGoesOn) {
  ChildProcess worker(ATTNLAB_PROGRAM, {"gate-worker"});
  const auto ask = [&](const char* request) { return decode_reply(worker.ask(request, 60)); };
  EXPECT_EQ(ask("{").failure.value().blame, Blame::input);
  EXPECT_EQ(ask(R"({"op": "dance"})").failure.value().blame, Blame::nobody);
  EXPECT_THAT(ask(R"({"op": "time", "axes": {"batch": "0"}})").failure.value().reason,
              HasSubstr("batch"));
  EXPECT_EQ(ask(R"({"op": "hello", "protocol": 9, "from_a_later_release": true})").protocol, 1);
  const WorkerReply timed = ask(R"({"op": "time", "repeats": 2, "axes": {"prompt": "1"}})");
  EXPECT_THAT(timed.seconds.at("prefill"), ElementsAre(testing::Gt(0), testing::Gt(0)));
}

}  // namespace
}  // namespace attnlab
