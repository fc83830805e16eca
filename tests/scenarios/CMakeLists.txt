attnlab_test(scenarios SOURCES models_test.cpp scenario_test.cpp LIBRARIES attnlab_scenarios)
