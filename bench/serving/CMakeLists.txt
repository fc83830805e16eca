target_sources(attnlab_bench PRIVATE
  node_memory.cpp replay.cpp replay_grid.cpp replay_row.cpp request_verifier.cpp sizing.cpp tune.cpp
  tune_report.cpp)
