#include "check/conventions.h"

namespace attnlab::conformance {
namespace {

void set_lse_base(Conventions& conventions, std::string_view text) {
  const double base =
      text == "e" ? std::numbers::e : within("lse_base", [&] { return parse_real(text); });
  if (base <= 1) throw BadInput("lse_base must be e or a number above 1, got {}", text);
  conventions.lse_base = base;
}

void set_empty_lse(Conventions& conventions, std::string_view text) {
  if (text == "inf" || text == "+inf" || text == "-inf") {
    conventions.empty_lse = text == "-inf" ? -HUGE_VAL : HUGE_VAL;
  } else {
    conventions.empty_lse =
        rounded(DType::f32, within("empty_lse", [&] { return parse_real(text); }));
  }
}

}  // namespace

bool Conventions::has_usual_lse() const {
  const Conventions usual;
  return lse_base == usual.lse_base && lse_has_sink && empty_lse == usual.empty_lse;
}

const std::vector<Option<Conventions>>& declarations() {
  constexpr auto precision = &Conventions::precision;
  static const std::vector<Option<Conventions>> table{
      {"lse_base", "The base of lse's logarithm: e or 2", set_lse_base,
       [](const Conventions& own) { return fmt::format("{}", own.lse_base); }},
      option("lse_has_sink", "false if lse leaves out the sink logit", &Conventions::lse_has_sink),
      {"empty_lse", "The lse of a row that sees nothing: -inf, inf or a number", set_empty_lse,
       [](const Conventions& own) { return fmt::format("{}", own.empty_lse); }},
      option("products", "What both matrix products round their inputs to: tf32, f16, bf16 or fp8",
             precision, &Precision::products),
      option("weights", "What the softmax's weights are rounded to", precision,
             &Precision::weights),
      option("accumulator", "What sums are kept in", precision, &Precision::accumulator)};
  return table;
}

Conventions take_conventions(Settings& given) {
  Conventions conventions;
  for (const Option<Conventions>& each : declarations()) {
    if (const auto found = given.extract(each.name)) each.set(conventions, found.mapped());
  }
  return conventions;
}

Settings to_settings(const Conventions& conventions) {
  Settings settings;
  for (const Option<Conventions>& each : declarations()) {
    if (each.get(conventions) != each.get({})) settings[each.name] = each.get(conventions);
  }
  return settings;
}

}  // namespace attnlab::conformance
