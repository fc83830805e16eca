attnlab_library(conformance
  SOURCES
    attempt.cpp cache_script.cpp check.cpp design_scripts.cpp design_trials.cpp diagnosis.cpp dump.cpp
    judgement.cpp kernel_subject.cpp mask_check.cpp mask_dump.cpp mask_rows.cpp mask_suite.cpp
    merge_trial.cpp misreadings.cpp probe.cpp random_trial.cpp reading.cpp recover_mask.cpp report.cpp
    report_formats.cpp scope.cpp shrink.cpp shrink_script.cpp suite.cpp trial.cpp trial_data.cpp
  USES core reference
  PRIVATE nlohmann_json::nlohmann_json)
