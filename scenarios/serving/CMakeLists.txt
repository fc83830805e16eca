target_sources(attnlab_scenarios PRIVATE
  csv_trace.cpp mooncake_trace.cpp scheduler.cpp settings.cpp trace.cpp trace_generator.cpp)
