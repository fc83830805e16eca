attnlab_library(core
  SOURCES
    cache/cache_set.cpp cache/layout.cpp cache/page_map.cpp cache/prefix_index.cpp cache/storage.cpp
    formats/case_file.cpp formats/csv.cpp formats/file.cpp formats/safetensors.cpp
    case.cpp child_process.cpp cpu_device.cpp device.cpp dtype.cpp executor.cpp guarded_tensor.cpp
    host.cpp kernel.cpp layer.cpp option.cpp parallel_for.cpp problem.cpp quantity.cpp run_case.cpp
    seeded_tokens.cpp staged_step.cpp step.cpp tensor.cpp text.cpp
  PUBLIC attnlab::plugin fmt::fmt
  PRIVATE csv::csv Eigen3::Eigen nlohmann_json::nlohmann_json Threads::Threads
    $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)

set_source_files_properties(cpu_device.cpp PROPERTIES COMPILE_DEFINITIONS
  "ATTNLAB_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
