attnlab_library(check
  SOURCES
    case_folder.cpp isolated_subject.cpp mask_listing.cpp messages.cpp pins.cpp replay_command.cpp
    run_check.cpp
  USES core reference kernels scenarios bench
  PUBLIC attnlab_conformance)
