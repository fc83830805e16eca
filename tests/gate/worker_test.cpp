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
  const CommandResult result = run_attnlab(folder, sweep + "--batch 2,4,5,6,7");
  EXPECT_EQ(result.status, 1);
  std::vector<std::string> endings;
  for (const Row& row : parse_results(result.out)) {
    EXPECT_EQ(cell(row, "kernel"), "unruly");
    EXPECT_NE(cell(row, "hardware"), "");
    if (cell(row, "phase") == "prefill")
      endings.push_back(cell(row, "status") + " " + cell(row, "reason"));
  }
  EXPECT_THAT(
      endings,
      ElementsAre("wrong it crashed: Aborted", HasSubstr("wrong request 0, query 0"),
                  "wrong it exited with status 7", HasSubstr("skipped no <b>sixes"), "ok "));
  EXPECT_THAT(run_attnlab(folder, sweep + "--batch 3 --timeout 1").out,
              HasSubstr("it hung: no answer within 1 s"));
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
