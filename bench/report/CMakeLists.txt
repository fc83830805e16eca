function(attnlab_embed variable file)
  cmake_path(ABSOLUTE_PATH file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

attnlab_embed(html page/report.html)
attnlab_embed(style page/report.css)
attnlab_embed(library ${CHART_JS})
attnlab_embed(charts page/charts.js)
attnlab_embed(tables page/tables.js)
attnlab_embed(script page/report.js)
configure_file(page_files.cpp.in page_files.cpp @ONLY)

target_sources(attnlab_bench PRIVATE
  html.cpp report.cpp section.cpp serving_section.cpp speed_sections.cpp verdict_sections.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp)
