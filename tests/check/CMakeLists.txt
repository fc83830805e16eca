attnlab_test(check
  SOURCES design_test.cpp dump_test.cpp mask_test.cpp probe_test.cpp report_test.cpp suite_test.cpp
  LIBRARIES attnlab_check attnlab_kernels nlohmann_json::nlohmann_json)

attnlab_test(false_alarms SOURCES false_alarms_test.cpp LIBRARIES attnlab_check attnlab_kernels
  LONG *ThousandRandomProblems/emulator*:*WholeSuite*:*LongCases*:*300Keys*)
add_dependencies(false_alarms_test cuda-modules)
