target_sources(attnlab_bench PRIVATE
  compare.cpp document.cpp merge.cpp paired.cpp protocol.cpp statistics.cpp timing_gate.cpp
  timing_summary.cpp worker.cpp worker_service.cpp)
target_link_libraries(attnlab_bench PRIVATE nlohmann_json::nlohmann_json)
