// The files of page/ and Chart.js, compiled in.
#pragma once

namespace attnlab {

extern const char* const page_html;  ///< a format string that takes the others, and the data
extern const char* const page_style;
extern const char* const page_library;
extern const char* const page_script;

}  // namespace attnlab
