// A verdict for people, on a terminal or in a pull request. All its text is plain text.
#pragma once

#include "core/support/text.h"

namespace attnlab {

struct Document {
  struct Part {
    std::string paragraph;
    Table table;  ///< header first; may be empty
  };

  std::string title;
  std::vector<Part> parts;

  void add(std::string paragraph) { parts.push_back({std::move(paragraph)}); }
  /// Adds nothing if the table has only its header. `total` counts rows that were left out, too.
  void add(std::string paragraph, Table table, size_t total = 0);
};

/// What `compare` and `gate` found.
struct GateOutcome {
  Document document;
  int64_t judged = 0;  ///< rows that both sides ran
  int64_t failures = 0;
  int64_t skipped = 0;
  int64_t inconclusive = 0;
};

/// Keeps a summary well within the size of a comment on a pull request.
inline constexpr size_t max_document_rows = 40;

std::string format_text(const Document& document);
std::string format_markdown(const Document& document);

/// A ratio as "+12.3%".
std::string format_change(double ratio);

}  // namespace attnlab
