// Users' text reaches the page only as JSON, which page/report.js only ever sets as text.
#include "bench/report/page_files.h"
#include "bench/report/report.h"
#include "core/formats/json.h"

namespace attnlab {

NLOHMANN_JSON_SERIALIZE_ENUM(Look, {{Look::data, "data"},
                                    {Look::fault, "fault"},
                                    {Look::noise, "noise"},
                                    {Look::limit, "limit"}})
NLOHMANN_JSON_SERIALIZE_ENUM(ChartKind, {{ChartKind::lines, "lines"},
                                         {ChartKind::dots, "dots"},
                                         {ChartKind::bars, "bars"}})

// Written out, since the library's macros would also compile a reader for each.
void to_json(Json& json, const Dot& dot) { json = {{"x", dot.x}, {"y", dot.y}, {"tip", dot.tip}}; }

void to_json(Json& json, const Series& series) {
  json = {{"name", series.name}, {"dots", series.dots}, {"look", series.look}};
}

void to_json(Json& json, const Scale& scale) {
  json = {{"title", scale.title}, {"logarithmic", scale.logarithmic}};
}

void to_json(Json& json, const Chart& chart) {
  json = {{"kind", chart.kind}, {"title", chart.title},   {"x", chart.x},
          {"y", chart.y},       {"series", chart.series}, {"bars", chart.bars}};
}

void to_json(Json& json, const Section& section) {
  json = {{"id", section.id},
          {"title", section.title},
          {"note", section.note},
          {"table", section.table},
          {"charts", section.charts}};
}

std::string format_html(const Report& report) {
  const Json json = {{"counts",
                      {{"ok", report.counts.ok},
                       {"wrong", report.counts.wrong},
                       {"skipped", report.counts.skipped}}},
                     {"facts", report.facts},
                     {"sections", report.sections},
                     {"rows", report.rows}};
  std::string data;
  // With no "<", nothing in it can close the script element.
  for (const char letter : dump_json(json)) {
    data += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  return fmt::format(fmt::runtime(page_html), fmt::arg("style", page_style), fmt::arg("data", data),
                     fmt::arg("library", page_library), fmt::arg("script", page_script));
}

}  // namespace attnlab
