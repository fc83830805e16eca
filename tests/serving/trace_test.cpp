#include "serving/traces/trace.h"

#include "serving/traces/trace_tokens.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

/// "time prompt>output [session] blocks; ..."
std::string outline(const Trace& trace) {
  std::string text;
  for (const Request& request : trace) {
    text +=
        fmt::format("{:.3f} {}>{}", request.arrival, request.prompt_tokens, request.max_new_tokens);
    if (request.session) text += fmt::format(" [{}]", *request.session);
    for (const int64_t block : request.prefix_ids) text += fmt::format(" {}", block);
    text += "; ";
  }
  return text;
}

TEST(TraceFile, PlainCsvReadsTheSameHoweverItWasSaved) {
  for (const char* text : {
           "time,prompt,output,session\n10,30,4,ann\n10.5,12,1,\n12,40,2,ann\n",
           "\xef\xbb\xbftime,prompt,output,session\r\n10,30,4,ann\r\n10.5,12,1,\r\n12,40,2,ann",
           "time,prompt,output,session\r10,30,4,ann\r10.5,1.2E+01,1\r12,40,2,ann\r",
           "Our traffic\n\nTime;Prompt;OUTPUT;Session\n10;30;4;a\n;;;\n10,5;12;1;\n\n12;40;2;a\n",
           "session_id\tOutput tokens\tprompt_tokens\ttime_ms\n7\t2\t40\t2000\n\t1\t12\t500\n"
           "7\t4\t30.0\t0\n",
           "time,note,prompt,output,session\n10,\"two\nlines, too\",30,4,x\n10.5,,12,1,\n"
           "\"12\",, 40 ,2,x\n",
           "time,prompt,output,session\n2024-02-29T23:59:59Z,30,4,a\n"
           "2024-03-01T00:59:59.5+01:00,12,1,\n2024-03-01 00:00:01,40,2,a\n",
           "Output\ntime\tprompt\toutput\tsession\n10\t30,0\t4\ta\n10,5\t12\t1\n"
           "time\tprompt\toutput\tsession\n12\t40\t2\ta\n",
           "timestamp,input_length,output_length,session\n0,30,4,a\n500,12,1,\n2000,40,2,a\n",
           "time（s）,prompt (токены),output,session（id）\n10,30,4,a\n10.5,12,1,\n12,40,2,a\n",
           "time;prompt;output;session\n2016/12/31 23:59:60;30;4;a\n"
           "2016/12/31 19:00:00,5000000000-05:00;12;1\n2017/1/1 0:00:02;40;2;a\n",
       }) {
    EXPECT_EQ(outline(parse_trace(text)), "0.000 30>4 [0]; 0.500 12>1; 2.000 40>2 [0]; ") << text;
  }
}

TEST(TraceFile, RefusesTimesThatItWouldMisread) {
  EXPECT_THROWS(BadInput, parse_trace("time (мс),prompt,output\n1,2,3\n"), "is not understood");
  EXPECT_THROWS(BadInput, parse_trace("time (µs),prompt,output\n1,2,3\n"), "no 'time' column");
  EXPECT_THROWS(BadInput,
                parse_trace("time,prompt,output\n2023-11-16 18:17:99999999999999999999,2,3\n"),
                "expected a number or a time");
}

TEST(TraceFile, ReadsAzure) {
  EXPECT_EQ(outline(parse_trace("TIMESTAMP,ContextTokens,GeneratedTokens\n"
                                "2023-11-16 18:59:59.9800000,900,10\n"
                                "2023-11-16 19:00:00.0320000,77,8\n")),
            "0.000 900>10; 0.052 77>8; ");
}

/// An Azure trace with these times, as a spreadsheet saved it again.
struct Resaved {
  explicit Resaved(const std::vector<std::string>& times, std::optional<TimeFormat> format = {},
                   std::string text = "TIMESTAMP;ContextTokens;GeneratedTokens\n") {
    for (const std::string& time : times) text += time + ";1;1\n";
    const auto warn = [&](const std::string& warning) { warnings += warning; };
    for (const Request& request : parse_trace(text, {format, warn}))
      arrivals.push_back(std::round(request.arrival * 10) / 10);
  }

  std::vector<double> arrivals;
  std::string warnings;
};

TEST(TraceTimes, DatesAreReadInAnyCountrysForm) {
  for (const auto& times : std::vector<std::vector<std::string>>{
           {"11/30/2023 23:59:00", "12/1/2023 0:01:00"},
           {"11/30/2023 11:59:00 PM", "12/1/2023  12:01:00 AM"},
           {"11/30/23 11:59 am", "11/30/23 12:01\u202fp.m."},
           {"30/11/2023 23:59", "01/12/2023 00:01"},
           {"30-11-2023 23:59:00.000", "01-12-2023 00:01:00.000"},
           {"01.02.2023 23:59", "02.02.2023 00:01"},
           {"01/02/2023 10:00", "01/02/2023 10:02"},
           {"30-Nov-2023 23:59:00", "Dec 1, 2023, 12:01 AM"},
           {"2023/11/30 23:58", "2023/12/1"},
           {"2023-11-30 15:59:00-0800", "2023-12-01 05:31:00+0530"},
           {"2023-11-30 23:59:00 UTC", "2023-12-01T01:01+01:00"},
           {"45260,99930556", "45261,00069444"},
           {"59:00.0", "01:00,0"},
           {"11:59:00 PM", "0:01:00"}})
    EXPECT_THAT(Resaved(times).arrivals, testing::ElementsAre(0, 120)) << times[0];
}

TEST(TraceTimes, AnOrderOfDayAndMonthThatMattersNeedsTheFlag) {
  const std::vector<std::string> times{"01/02/2023 10:00", "01/03/2023 10:00"};
  EXPECT_THROWS(BadInput, Resaved{times}, "ambiguous: give --time-format mdy or dmy");
  EXPECT_EQ(Resaved(times, TimeFormat::mdy).arrivals[1], 86400);
  EXPECT_EQ(Resaved(times, TimeFormat::dmy).arrivals[1], 28 * 86400);
  EXPECT_THROWS(BadInput, Resaved({"16/11/23 10:00", "17/11/23 10:00"}), "dmy or ymd");
  EXPECT_THROWS(BadInput, Resaved({"11/16/2023 10:00", "17/11/2023 10:00"}), "line 3");
  EXPECT_THROWS(BadInput, Resaved({"11/16/2023 10:00"}, TimeFormat::dmy), "as dmy");
  EXPECT_THROWS(BadInput, Resaved({"5"}, TimeFormat::dmy), "are not dates");
}

TEST(TraceTimes, SerialDaysAreAssumedOnlyWhereDatesBelong) {
  const std::vector<std::string> times{"45246,25", "45246,75"};
  const std::string plain = "time;prompt;output\n";
  EXPECT_EQ(Resaved(times).arrivals[1], 43200);
  EXPECT_THAT(Resaved(times).warnings, testing::HasSubstr("--time-format seconds"));
  EXPECT_EQ(Resaved(times, TimeFormat::seconds).arrivals[1], 0.5);
  EXPECT_EQ(Resaved(times, {}, plain).arrivals[1], 0.5);
  EXPECT_THAT(Resaved(times, {}, plain).warnings, testing::HasSubstr("--time-format days"));
  EXPECT_EQ(Resaved(times, TimeFormat::days, plain).arrivals[1], 43200);
  EXPECT_EQ(Resaved({"0", "45246"}).arrivals[1], 45246);
}

TEST(TraceTimes, ATimestampOutsideMooncakesHeadingsHasNoUnit) {
  const std::vector<std::string> times{"0", "500"};
  for (const char* header : {"timestamp;input_length;output_tokens\n", "Timestamp;prompt;output\n",
                             "TIMESTAMP;ContextTokens;GeneratedTokens\n"}) {
    EXPECT_THAT(Resaved(times, {}, header).warnings, testing::HasSubstr("--time-format ms"));
    EXPECT_EQ(Resaved(times, {}, header).arrivals[1], 500);
    EXPECT_EQ(Resaved(times, TimeFormat::ms, header).arrivals[1], 0.5);
    EXPECT_EQ(Resaved(times, TimeFormat::seconds, header).warnings, "");
  }
  for (const char* header : {"timestamp;input_length;output_length\n", "time;prompt;output\n"})
    EXPECT_EQ(Resaved(times, {}, header).warnings, "");
}

TEST(TraceTimes, WhatASpreadsheetCutOffIsNamed) {
  EXPECT_THAT(Resaved({"16.11.2023 18:15", "16.11.2023 18:15", "16.11.2023 18:16"}).warnings,
              testing::HasSubstr("only to 60 s, so 1 of 3 requests"));
  EXPECT_EQ(Resaved({"2023-11-16 18:15:01.123", "2023-11-16 18:15:01.123"}).warnings, "");
  EXPECT_THAT(Resaved({"15:46.7", "15:47.1"}).warnings, testing::HasSubstr("have no hours"));
  EXPECT_THROWS(BadInput, Resaved({"15:46.7", "12:00.0"}),
                "line 3: TIMESTAMP: '12:00.0' goes back");
  EXPECT_THROWS(BadInput, Resaved({"15:46", "15:47"}), "hours and minutes, or minutes and seconds");
}

TEST(TraceFile, MooncakeBlocksAgreeOnlyAfterEqualBeginnings) {
  const Trace trace = parse_trace(
      R"({"timestamp": 40, "input_length": 1024, "output_length": 3, "hash_ids": [7, 9]}
         {"timestamp": 0, "input_length": 600, "output_length": 6, "hash_ids": [7, 8]}

         {"timestamp": 90, "input_length": 513, "output_length": 1, "hash_ids": [5, 8]})");
  EXPECT_EQ(outline(trace), "0.000 600>6 0 1; 0.040 1024>3 0 2; 0.090 513>1 3 4; ");
  const TraceTokens tokens({}, trace, 0);
  EXPECT_EQ(tokens.key(0, 511), tokens.key(1, 511));
  EXPECT_NE(tokens.key(0, 512), tokens.key(1, 512));
  EXPECT_NE(tokens.key(0, 512), tokens.key(2, 512));
}

TEST(TraceFile, ACsvHasHashIdsToo) {
  const std::string header = "timestamp,input_length,output_length,hash_ids\n";
  EXPECT_EQ(outline(parse_trace(header + "0,600,6,\"[7, 8]\"\n40,512,3,[7]\n50,9,1,\n")),
            "0.000 600>6 0 1; 0.040 512>3 0; 0.050 9>1; ");
  EXPECT_THROWS(BadInput, parse_trace(header + "0,600,6,[7 8]\n"), "line 2: hash_ids must be");
}

TEST(TraceFile, AWordForNoValueIsNoSession) {
  for (const std::string word : {"NA", "NULL", "NaN", "None", "#N/A", "\\N"})
    EXPECT_EQ(outline(parse_trace("time,prompt,output,session\n0,5,1," + word)), "0.000 5>1; ");
}

TEST(TraceFile, NamesTheLineAndTheCause) {
  const std::string header = "time,prompt,output\n\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {" \n", "the trace is empty"},
      {header, "has no requests"},
      {"0,1,2\n", "line 1: expected a header"},
      {"time,prompt\n0,1\n", "line 1: the header has no 'output' column"},
      {"time,prompt,input_tokens,output\n", "are both the prompt column"},
      {header + "0,ten,1\n", "line 3: prompt: expected a whole number, got 'ten'"},
      {header + "0,1.25E+01,1\n", "line 3: prompt: expected a whole number, got '12.5'"},
      {"[\n  {\"timestamp\": 0},\n]", "line 1: expected one whole JSON object"},
      {header + "0,5,-1\n", "line 3: output must be at least 0"},
      {header + "0,5\n", "line 3: output: expected a whole number"},
      {header + "0,4,808,1\n", "line 3: it has 4 cells"},
      {header + "13/13/2024 10:00:00,5,1\n", "line 3: time: expected a number or a time such as"},
      {header + "2023-02-30 10:00:00,5,1\n", "line 3: time: expected"},
      {header + "01/02/24 10:00:00,5,1\n01/03/24 10:00:00,5,1\n", "line 4: time: '01/03/24"},
      {header + "2023-02-03 24:00:00,5,1\n", "line 3: time: expected"},
      {header + "2023-02-03 13:00:00 PM,5,1\n", "line 3: time: expected"},
      {"time (\u00b5s),prompt,output\n", "line 1: the header has no 'time' column"},
      {"time_ms;prompt;output\n0;5;1\n1.500;5;1\n", "line 3: time_ms: '1.500' may be thousands"},
      {header + "1e300,5,1\n", "line 3: time"},
      {header + "3,5,1\n2023-02-03 10:00:00,5,1\n", "line 4: time: '2023-02-03 10:00:00' mixes"},
      {header + "0,\"5,1\n1,2,3\n", "line 3: a quote"},
      {"{\"timestamp\": 0, \"input_length\": 5}", "line 1: output_length is missing"},
      {"\n{\"timestamp\": 0, \"input_le", "line 2: expected one whole JSON object"},
      {R"({"timestamp": 0, "input_length": 40, "output_length": 1, "hash_ids": [1, 2, 3]})",
       "3 ids for 40 tokens"}};
  for (const auto& each : cases) EXPECT_THROWS(BadInput, parse_trace(each.first), each.second);
}

TEST(TraceGenerator, FollowsItsSeedAndItsMeans) {
  const GeneratorOptions options{.mean_prompt = 200, .mean_output = 20};
  const Trace trace = generate_trace(options, 4000, 1);
  EXPECT_EQ(outline(generate_trace(options, 9, 1)), outline({trace.begin(), trace.begin() + 9}));
  EXPECT_NE(outline(generate_trace(options, 9, 2)), outline(generate_trace(options, 9, 1)));
  double prompts = 0;
  for (const Request& request : trace) prompts += static_cast<double>(request.prompt_tokens);
  EXPECT_NEAR(prompts / 4000, 200, 10);
  EXPECT_NEAR(trace.back().arrival, 4000, 200);
}

TEST(TraceGenerator, RateStretchesTimesOrSpacesThemEvenly) {
  Trace trace = parse_trace("time,prompt,output\n0,1,1\n1,1,1\n10,1,1\n");
  set_rate(trace, 2);
  EXPECT_EQ(outline(trace), "0.000 1>1; 0.100 1>1; 1.000 1>1; ");
  trace = parse_trace("time,prompt,output\n5,1,1\n5,2,1\n");
  set_rate(trace, 4);
  EXPECT_EQ(outline(trace), "0.000 1>1; 0.250 2>1; ");
}

}  // namespace
}  // namespace attnlab
