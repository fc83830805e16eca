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
void to_json(Json& json, const Dot& dot) {
  json = {{"x", dot.x}, {"y", dot.y}, {"tip", dot.tip}, {"hollow", dot.is_hollow}};
}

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

namespace {

/// With no "<", nothing in it can close the script element.
std::string script_text(const Json& json) {
  const std::string plain = dump_json(json);
  std::string text;
  size_t done = 0;
  for (size_t at = 0; (at = plain.find('<', done)) != std::string::npos; done = at + 1)
    text.append(plain, done, at - done).append("\\u003c");
  return text.append(plain, done);
}

/// A piece at a time: as a single JSON value, the rows would take several times their size.
void write_data(const Report& report, std::ostream& page) {
  const Json counts = {
      {"ok", report.counts.ok}, {"wrong", report.counts.wrong}, {"skipped", report.counts.skipped}};
  page << R"({"counts":)" << script_text(counts) << R"(,"facts":)" << script_text(report.facts)
       << R"(,"sections":[)";
  for (const Section& section : report.sections)
    page << (&section == report.sections.data() ? "" : ",") << script_text(section);
  page << R"(],"rows":[)" << script_text(report.columns);
  for (const Row& row : report.rows) {
    Json cells = Json::array();
    for (const std::string& name : report.columns) cells.emplace_back(row.cell(name));
    page << ',' << script_text(cells);
  }
  page << "]}";
}

}  // namespace

void write_html(const Report& report, std::ostream& page) {
  constexpr std::string_view gap = "{data}";
  const std::string_view frame = page_html;
  const auto filled = [](std::string_view part) {
    return fmt::format(fmt::runtime(part), fmt::arg("style", page_style),
                       fmt::arg("library", page_library), fmt::arg("script", page_script));
  };
  page << filled(frame.substr(0, frame.find(gap)));
  write_data(report, page);
  page << filled(frame.substr(frame.find(gap) + gap.size()));
}

}  // namespace attnlab
