#include "bench/report/report.h"

#include "tests/gate/sample_rows.h"

namespace attnlab {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class ReportTest : public testing::Test {
 protected:
  static constexpr auto hostile = "</script><img src=x onerror=\"document.title='ran'\">";

  const Section& section(const std::string& id) const {
    return report.sections.at(std::ranges::find(report.sections, id, &Section::id) -
                              report.sections.begin());
  }

  static std::vector<double> heights(const Series& series) {
    std::vector<double> values(series.dots.size());
    std::ranges::transform(series.dots, values.begin(), &Dot::y);
    return values;
  }

  static Cells ranked(const char* standing, double slowdown, Cells cells) {
    const double margin = slowdown == 1 ? 1 : 1.1;
    cells.insert({{"standing", standing},
                  {"slowdown", to_text(slowdown)},
                  {"slowdown_low", to_text(slowdown / margin)},
                  {"slowdown_high", to_text(slowdown * margin)}});
    return cells;
  }

  ScratchFolder folder;
  const std::vector<Path> files{
      folder.write(
          "old.csv",
          csv_of({sample_row({{"chunk", "64"}}, {{"time_us", "80.4"}, {"tokens_per_s", "9999"}})})),
      folder.write(
          "new.csv",
          csv_of({sample_row({{"chunk", "64"}}, ranked("best", 1, {{"tokens_per_s", "3000"}})),
                  sample_row({{"chunk", "16"}}, ranked("slower", 3, {})),
                  sample_row({{"chunk", "16"}, {"layout", "hnd"}},
                             ranked("slower", 6, {{"time_us", "201"}, {"tokens_per_s", "500"}})),
                  sample_row({{"model", hostile}},
                             {{"status", "wrong"}, {"error_ratio", "inf"}, {"reason", hostile}})})),
      folder.write("replay.csv",
                   "phase,trace,policy,max_batch,status,tokens_per_s,ttft_p50_ms,ttft_p99_ms,tbt_"
                   "p50_ms,tbt_p99_ms,time_model\n"
                   "replay,t,batch,8,ok,700,10,90,1,2,attention only\n"
                   "replay,t,inflight,8,ok,900,5,20,1,6,attention only\n")};
  const Report report = make_report(files);
};

TEST_F(ReportTest, LeadsWithWhatFailedAndWhatToChoose) {
  std::vector<std::string> ids;
  for (const Section& each : report.sections) ids.push_back(each.id);
  EXPECT_THAT(ids, ElementsAre("failed", "choose", "throughput", "layouts", "roofline", "error",
                               "changes", "serving"));
  EXPECT_EQ(section("failed").table.at(1).back(), hostile);
  EXPECT_THAT(section("choose").table.at(1),
              ElementsAre("-", "prefill", "chunk=64", "none", "3000", "-", "6.00x"));
  EXPECT_EQ(report.counts.describe(), "6 rows: 5 ok, 1 wrong, 0 skipped");
  EXPECT_EQ(report.rows.size(), 7);
}

TEST_F(ReportTest, PlotsTheNewestFigures) {
  const auto plotted = [&](const char* id, size_t series) {
    return heights(section(id).charts.at(0).series.at(series));
  };
  EXPECT_THAT(plotted("throughput", 0), ElementsAre(1000, 3000));
  EXPECT_EQ(section("layouts").charts.at(0).series.at(0).look, Look::noise);
  EXPECT_THAT(plotted("layouts", 1), ElementsAre(100));
  EXPECT_THAT(section("layouts").charts[0].bars, ElementsAre("layout=nhd", "layout=hnd"));
  EXPECT_THAT(plotted("roofline", 1), ElementsAre(40, 400, 400));
  EXPECT_THAT(plotted("error", 0), ElementsAre(0.25, 0.25, 0.25));
  EXPECT_THAT(plotted("changes", 0), ElementsAre(testing::DoubleNear(25, 1e-9)));
  EXPECT_THAT(plotted("serving", 1), ElementsAre(20));
  EXPECT_THAT(section("serving").table.at(1),
              ElementsAre("t", "as traced", "policy=inflight: 900 tokens/s",
                          "policy=inflight: 20 ms", "policy=batch: 2 ms"));
}

TEST_F(ReportTest, GivesNoAdviceFromRowsThatWereTimedApart) {
  const Row slow =
      sample_row({{"layout", "hnd"}}, ranked("best", 1, {{"time_us", "900"}, {"contest", "b"}}));
  for (const Cells& cells : {Cells{}, ranked("best", 1, {{"contest", "a"}})}) {
    const Report apart =
        make_report(std::vector{folder.write("apart.csv", csv_of({sample_row({}, cells), slow}))});
    EXPECT_EQ(apart.sections.at(0).table.at(1).at(2), "not compared");
    const Chart& bars = std::ranges::find(apart.sections, "layouts", &Section::id)->charts.at(0);
    EXPECT_THAT(bars.series, testing::Each(testing::Field(&Series::look, Look::noise)));
  }
}

TEST_F(ReportTest, JoinsASettingsRatesIntoACurve) {
  const std::vector<Path> replays{folder.write("rates.csv",
                                               "phase,policy,rate,status,tokens_per_s,ttft_p99_ms\n"
                                               "replay,batch,10,ok,90,70\n"
                                               "replay,batch,2,ok,20,60\n"
                                               "replay,single,2,ok,20,5\n")};
  const Section serving = make_report(replays).sections.at(0);
  EXPECT_THAT(serving.table.at(2), ElementsAre("", "10", "90 tokens/s", "70 ms", "-"));
  const Chart& chart = serving.charts.at(0);
  EXPECT_EQ(chart.kind, ChartKind::lines);
  EXPECT_EQ(chart.series.at(0).name, "policy=batch");
  EXPECT_THAT(heights(chart.series[0]), ElementsAre(60, 70));
}

TEST_F(ReportTest, NamesTheSettingOfAWrongReplay) {
  const std::vector<Path> replays{
      folder.write("two.csv", "phase,policy,status\nreplay,batch,ok\nreplay,single,wrong\n")};
  EXPECT_THAT(make_report(replays).sections.at(0).table.at(1),
              ElementsAre("wrong", "", "replay", "policy=single", ""));
}

TEST_F(ReportTest, BadInputLeavesThePageAlone) {
  folder.write("page.html", "earlier");
  folder.write("empty.csv", csv_of({}));
  for (const char* input : {"empty.csv", "absent.csv", "page.html"}) {
    EXPECT_EQ(run_attnlab(folder, fmt::format("report {} -o page.html", input)).status, 2) << input;
  }
  EXPECT_EQ(folder.read("page.html"), "earlier");
}

TEST_F(ReportTest, ChromiumDrawsSortsAndFiltersItAndRunsNoUsersText) {
  if (std::system("command -v chromium >/dev/null") != 0)
    GTEST_SKIP() << "chromium is not installed";
  ASSERT_EQ(run_attnlab(folder, "report old.csv new.csv replay.csv -o page.html").status, 0);
  folder.write("probed.html", folder.read("page.html") + R"(<script>
    const isPainted = canvas => canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean);
    const rows = document.getElementById('rows');
    const times = () => [...rows.querySelectorAll('tbody tr')].map(row => row.cells[2].textContent).join();
    rows.querySelectorAll('th button')[2].click();
    const sorted = times();
    rows.querySelector('input').value = 'HND prefill';
    rows.querySelector('input').dispatchEvent(new Event('input'));
    document.title += `: ${[...document.querySelectorAll('canvas')].filter(isPainted).length} charts,` +
                      ` ${document.images.length} images, sorted ${sorted} filtered ${times()}`;
  </script>)");
  // The sandbox cannot start as root, which CI's containers are. The rules keep it offline.
  const std::string command = fmt::format(
      "cd '{0}' && chromium --headless --no-sandbox --disable-gpu --disable-background-networking "
      "--host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=profile "
      "--dump-dom 'file://{0}/probed.html' >dom 2>log",
      folder.path().string());
  ASSERT_EQ(std::system(command.c_str()), 0) << folder.read("log");
  const std::string dom = folder.read("dom");
  EXPECT_EQ(dom.substr(dom.find("<title>"), dom.find("</title>") - dom.find("<title>")),
            "<title>attnlab report: 7 charts, 0 images, sorted 80.4,100.5,100.5,100.5,201,, "
            "filtered 201");
  EXPECT_NE(dom.find("&lt;/script&gt;&lt;img src=x"), std::string::npos);
}

}  // namespace
}  // namespace attnlab
