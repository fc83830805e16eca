#include "bench/gate/document.h"

#include <algorithm>

namespace attnlab {
namespace {

std::string markdown_text(std::string_view text) {
  std::string escaped;
  for (const char letter : one_line(text)) {
    if (letter == '<' || letter == '>' || letter == '&') {
      escaped += fmt::format("&#{};", static_cast<int>(letter));
      continue;
    }
    if (std::string_view("\\`*_[]|~$#").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
    if (letter == '@') escaped += "&#8203;";  // or GitHub would notify whoever has that name
  }
  return escaped;
}

std::string markdown_row(std::span<const std::string> cells) {
  std::string line = "|";
  for (const std::string& text : cells) line += fmt::format(" {} |", markdown_text(text));
  return line + "\n";
}

}  // namespace

void Document::add(std::string paragraph, Table table, size_t total) {
  if (table.size() < 2) return;
  total = std::max(total, table.size() - 1);
  table.resize(std::min(table.size(), 1 + max_document_rows));
  const size_t left_out = total - (table.size() - 1);
  parts.push_back({std::move(paragraph), std::move(table)});
  if (left_out > 0) add(fmt::format("... and {} more.", left_out));
}

std::string format_text(const Document& document) {
  std::string text;
  for (const Document::Part& part : document.parts) {
    text += one_line(part.paragraph) + "\n";
    if (!part.table.empty()) text += "\n" + format_table(part.table);
    text += "\n";
  }
  return text + one_line(document.title) + "\n";  // last, where a terminal leaves it in view
}

std::string format_markdown(const Document& document) {
  std::string text = fmt::format("### {}\n\n", markdown_text(document.title));
  for (const auto& [paragraph, table] : document.parts) {
    text += markdown_text(paragraph) + "\n\n";
    if (table.empty()) continue;
    text += markdown_row(table[0]) + markdown_row(std::vector<std::string>(table[0].size(), "---"));
    for (size_t row = 1; row < table.size(); ++row) text += markdown_row(table[row]);
    text += "\n";
  }
  return text;
}

std::string format_change(double ratio) { return fmt::format("{:+.1f}%", 100 * (ratio - 1)); }

}  // namespace attnlab
