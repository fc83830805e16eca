#include "check/masks/masks.h"
#include "tests/support/assertions.h"
#include "tests/support/scratch_folder.h"

namespace attnlab::conformance {
namespace {

const MaskRules window_of_two{.spec = {.window = 2}};

std::string mask_verdict(const MaskDump& dump, const MaskRules& rules = window_of_two) {
  return format_text({.results = {judge_mask(dump, rules)}});
}

TEST(MaskDump, EveryWayToSaveAMaskReadsTheSame) {
  for (const char* text :
       {"0 1 1 0\n0 0 1 1\n", "\ufeff0,1,1,0\r\n\r\n0,0,1,1", "0110\n0011\n", "0110\r0011\r",
        ".##.\n..##\n", "FALSE;TRUE;TRUE;FALSE\nFALSE;FALSE;TRUE;TRUE\n",
        "\"0\"\t\"1\"\t\"1\"\t\"0\"\n0\t0\t1\t1\n", "1 0 0 1\n1 1 0 0\n",
        "-inf 0 0 -inf\n-inf -inf -0. 0\n", "-9984 -0.5 0 -1e9\n-3.4e38 -1e4 -0.5 0\n",
        "tensor([[[False,  True,\n  True, False],\n [False, False, True, True]]], device='cuda:0')",
        "[[[0,1,1,0],[0,0,1,1]],[[0,1,1,0],[0,0,1,1]]]"}) {
    EXPECT_THAT(
        mask_verdict(parse_mask_text(text)),
        testing::HasSubstr("pass : every entry is right\n    2 queries from position 2 on 4 keys"))
        << text;
  }
}

TEST(MaskDump, ReadsWhatNumPyPandasAndSpreadsheetsWrite) {
  const std::string saved =
      fmt::format("# shape [3, 3]\n# \n{1} {0} {0}\n{1} {1} {0}\n{0} {1} {1}\n# end\n",
                  "0.000000000000000000e+00", "1.000000000000000000e+00");
  for (const std::string& text : std::vector<std::string>{
           saved, "# window 2\n#..\n##.\n.##\n", ",0,1,2\n0,1,0,0\n1,1,1,0\n2,0,1,1\n",
           "0,1,2\n1,0,0\n1,1,0\n0,1,1\n", "0,1,0,0\n1,1,1,0\n2,0,1,1\n",
           "Unnamed: 0,0,1,2\n0,True,False,False\n1,True,True,False\n2,False,True,True\n",
           "Our mask\nquery,k0,k1,k2\nthe,1,0,0\ncat,1,1,0\nsat,0,1,1\n",
           "\"\",\"V1\",\"V2\",\"V3\"\n\"1\",1,0,0\n\"2\",1,1,0\n\"3\",0,1,1\n",
           "   0  1  2\n0  1  0  0\n1  1  1  0\n2  0  1  1\n",
           ";0;1;2\n0;0,0;-inf;-inf\n1;-0,5;0,0;-inf\n2;-inf;-0,5;0,0\n",
           "1,0;0,0;0,0\n1,0;1,0;0,0\n0,0;1,0;1,0\n",
           "0\t-1,00E+09\t-1,00E+09\n0\t0\t-1,00E+09\n-1,00E+09\t0\t0\n",
           "\"1,0\",\"0,0\",\"0,0\"\n\"1,0\",\"1,0\",\"0,0\"\n\"0,0\",\"1,0\",\"1,0\"\n",
           "0,-1e9,-1e9\n\"-0,5\",0,-1e9\n-1e9,0,0\n",
           "query 0,1,0,0\nquery 1,1,1,0\nquery 2,0,1,1\n", "1,\t0,\t0\n1,\t1,\t0\n0,\t1,\t1\n",
           "0,1,2\n0,-inf,-inf\n-0.5,0,-inf\n-inf,-0.5,0\n", "1,0,0;\n1,1,0;\n0,1,1;\n"}) {
    EXPECT_THAT(mask_verdict(parse_mask_text(text)),
                testing::ContainsRegex("^pass .*3 queries from position 0 on 3 keys"))
        << text;
  }
}

TEST(MaskDump, LabelsOfOnlyZeroAndOneNeedASignThatTheyAreLabels) {
  for (const char* text : {",0,1\n0,1,0\n1,1,1\n", "0,1\nTrue,False\nTrue,True\n",
                           "0,1.0,0.0\n1,1.0,1.0\n", "0,1\n0.0,-inf\n0.0,0.0\n"}) {
    const MaskDump dump = parse_mask_text(text);
    EXPECT_THAT(mask_verdict(dump), testing::ContainsRegex("^pass .*2 queries .* on 2 keys"))
        << text;
    EXPECT_THAT(dump.notes, testing::Contains(testing::HasSubstr("as labels")));
  }
  EXPECT_EQ(parse_mask_text("0,-inf,-inf\n").keys, 3);
  EXPECT_EQ(parse_mask_text("0,1,2\n-1,0,1\n-2,-1,0\n").queries, 3);
}

TEST(MaskDump, AMaskThatIsRightOnlyWithoutWhatMayBeLabelsIsUndecided) {
  const MaskRules causal{.true_is_visible = true};
  for (const char* text :
       {"0,1,1,1\n", "0,1,1,0\n1,1,1,1\n", "0,1\n", "0;1\n1;0\n1;1\n", "0,1\n1,1\n"}) {
    EXPECT_THAT(mask_verdict(parse_mask_text(text), causal),
                testing::ContainsRegex("^undecided .*pandas' labels, the mask is right"))
        << text;
  }
  EXPECT_THAT(mask_verdict(parse_mask_text("0,1,0,1\n"), causal),
              testing::ContainsRegex("^wrong .*the mask is wrong too"));
  for (const char* text : {"0 1 1 1\n", "[[0,1,1,1]]", ",0,1\n0,0,1\n"})
    EXPECT_THAT(mask_verdict(parse_mask_text(text), causal), testing::StartsWith("wrong")) << text;
  EXPECT_THAT(mask_verdict(parse_mask_text("0\n1\n"), {.q_offset = 0, .true_is_visible = true}),
              testing::StartsWith("undecided"));
  EXPECT_THAT(mask_verdict(parse_mask_text("0,1,1\n")), testing::StartsWith("pass"));
}

TEST(MaskDump, TextThatCouldMeanTwoThingsIsRefused) {
  EXPECT_THROWS(BadInput, parse_mask_text("0;-10.000\n0;0\n"), "may be thousands or a decimal");
  EXPECT_THROWS(BadInput, parse_mask_text("0\t-10,000\n0\t0\n"), "may be thousands or a decimal");
  EXPECT_THROWS(BadInput, parse_mask_text("0;-1,000,000\n"), "got '-1,000,000'");
  EXPECT_THROWS(BadInput, parse_mask_text("0.0,,0.0\n0.0,,0.0\n"), "row 1: an entry is empty");
  for (const char* text : {",\n0.0,0.0\n", "0,1\n,\n0.0,0.0\n", "0.0,-inf\n,\n0.0,0.0\n"})
    EXPECT_THROWS(BadInput, parse_mask_text(text), "only empty cells");
  EXPECT_THAT(parse_mask_text("0.0,-inf\n,\n").notes,
              testing::Contains(testing::HasSubstr("1 row of empty cells")));
  EXPECT_THROWS(BadInput, parse_mask_text("0.0\t\t0.0\n"), "row 1: an entry is empty");
  for (const char* text : {",,0.0,0.0\n", "0.0;-inf;\r\n0.0;0.0;\r\n", "\t0.0\t0.0"})
    EXPECT_THAT(parse_mask_text(text).notes, testing::Contains(testing::HasSubstr("ends of rows")));
  EXPECT_THAT(parse_mask_text("0.0,-inf\r\n").notes, testing::IsEmpty());
  EXPECT_THROWS(BadInput, parse_mask_text("1 0\n# head 1\n1 0\n"), "a comment between rows");
  EXPECT_THROWS(BadInput, parse_mask_text("0,0\n#NAME?,0\n"), "got '#NAME?'");
  EXPECT_THROWS(BadInput, parse_mask_text("\u2212inf 0 0\n"), "row 1: expected a number");
  EXPECT_THROWS(BadInput, parse_mask_text("#DIV/0!,0\n1,1\n"), "got '#DIV/0!'");
  EXPECT_THROWS(BadInput, parse_mask_text("0,1,2\n0.0,0.0,\n"), "2 entries under 3 labels");
  EXPECT_THROWS(BadInput, parse_mask_text("1 x\n1 1\n"), "row 1: expected a number");
}

TEST(MaskDump, TensorsHaveQueriesAndKeysLastButInACase) {
  const std::vector<double> rows{0, 1, 1, 0, 0, 0, 1, 1};
  const ScratchFolder folder;
  for (const Shape& shape : {Shape{2, 4}, {1, 2, 4}, {2, 1, 4}, {1, 1, 2, 4}}) {
    write_safetensors(folder / "m.safetensors",
                      {{{"attention_mask", Tensor(DType::boolean, shape, rows)}}});
    const MaskDump dump = read_mask_dump(folder / "m.safetensors");
    EXPECT_EQ(dump.queries, 2) << format_shape(shape);
    EXPECT_EQ(judge_mask(dump, window_of_two).judgement.verdict, Verdict::pass);
  }
}

TEST(MaskDump, BadTextIsRefusedWithItsRow) {
  EXPECT_THROWS(BadInput, parse_mask_text("1 0\n1 1 1\n"),
                "row 2: it has 3 entries, but the first has 2");
  EXPECT_THROWS(BadInput, parse_mask_text("1 0\n1 x\n"),
                "row 2: expected a number, true or false, got 'x'");
  EXPECT_THROWS(BadInput, parse_mask_text("[[1, ..., 0]]"), "entries that were not printed");
  EXPECT_THROWS(BadInput, parse_mask_text(" \n"), "the mask is empty");
}

TEST(MaskCheck, NamesAndDrawsAFaultInEitherPolarity) {
  for (const char* text : {"1110\n0111\n", "0001\n1000\n"}) {
    EXPECT_THAT(
        mask_verdict(parse_mask_text(text)),
        testing::HasSubstr(
            "query 2 sees keys 0..2, but should see keys 1..2: the window is one key too wide\n"
            "             expected  actual (+ extra, - missing)\n"
            "    key      0         0\n"
            "    query 2  .##.      +##.\n"
            "    query 3  ..##      .+##\n"));
  }
  EXPECT_THAT(mask_verdict(parse_mask_text("1000\n1100\n")),
              testing::HasSubstr("aligned top-left"));
}

TEST(MaskCheck, AStatedPolarityIsHeldTo) {
  MaskRules rules = window_of_two;
  rules.true_is_visible = true;
  EXPECT_THAT(mask_verdict(parse_mask_text("1001\n1100\n"), rules),
              testing::HasSubstr("the mask is inverted"));
}

TEST(MaskCheck, ANanAddendIsWrong) {
  EXPECT_THAT(mask_verdict(parse_mask_text("-inf nan 0 -inf\n-inf -inf 0 0\n")),
              testing::HasSubstr("wrong : row 0, key 1 adds nan"));
}

TEST(MaskCheck, SaysWhenTheLengthsCannotTell) {
  EXPECT_THAT(mask_verdict(parse_mask_text("10\n11\n")),
              testing::HasSubstr("cannot tell whether the window is one key too wide"));
}

TEST(MaskListing, GivesEachLibraryItsOwnCount) {
  const std::string text = show_mask({.window = 4096}, {3, 5001});
  for (const char* part :
       {"query 5000  .....### ~ #####  keys 905..5000", "sliding_window=4096", "n_swa=4096",
        "window_size=(4095, 0)", "window_left=4095", "BOTTOM_RIGHT, diagonal_band_left_bound=4096",
        "left_window_size=4095"}) {
    EXPECT_THAT(text, testing::HasSubstr(part));
  }
  EXPECT_THAT(text, testing::ContainsRegex("JAX +needs an explicit mask"));
  EXPECT_THAT(show_mask({.window = 4}, {8, 8}), testing::HasSubstr("local_window_size=(3, 0)"));
  EXPECT_THAT(show_mask({.window = 4, .sink_tokens = 2}, {8, 8}),
              testing::HasSubstr("max_size=6, keep=2"));
}

}  // namespace
}  // namespace attnlab::conformance
