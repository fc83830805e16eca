# Programs that nvcc compiles as a user's would be, linked to the emulator.

attnlab_test(emulator
  SOURCES counters_test.cu faults_test.cu language_test.cu runtime_test.cu
  LIBRARIES attnlab::emulator)
set_target_properties(emulator_test PROPERTIES CUDA_ARCHITECTURES 80)
target_compile_definitions(emulator_test PRIVATE ATTNLAB_TEST_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}")

# attnlab_expect_output(TEST PATTERN command...) with the exit status appended to the output.
function(attnlab_expect_output test pattern)
  add_test(NAME ${test} COMMAND sh -c "\"$@\" 2>&1; echo status $?" sh ${CMAKE_COMMAND} -E env ${ARGN})
  set_tests_properties(${test} PROPERTIES PASS_REGULAR_EXPRESSION "${pattern}" LABELS emulator)
endfunction()

list(TRANSFORM CUDAToolkit_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE cuda_includes)
foreach(header cuda cuda_fp16 cuda_runtime_api driver_types fatbinary_section vector_types)
  attnlab_expect_output(NoCuda.Refuses_${header} "poisoned.*status 1" ${CMAKE_CXX_COMPILER}
    ${cuda_includes} ${no_cuda} -include${header}.h -E -o /dev/null -xc++ /dev/null)
endforeach()

# One small program, built well and badly.
function(attnlab_resources_program name)
  add_custom_command(OUTPUT ${name}.o ${name}.log DEPENDS resources.cu VERBATIM
    COMMAND sh -c "\"$@\" 2>${name}.log || (cat ${name}.log && false)" sh
      ${CMAKE_CUDA_COMPILER} -Xptxas=-v ${ARGN} -c ${CMAKE_CURRENT_SOURCE_DIR}/resources.cu -o ${name}.o)
  add_executable(${name} ${name}.o)
  target_link_libraries(${name} PRIVATE attnlab::emulator)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX RUNTIME_OUTPUT_DIRECTORY .)
  add_dependencies(emulator_test ${name})
endfunction()

attnlab_resources_program(sm_80 -arch=sm_80 --no-compress)
attnlab_resources_program(sm_90 -arch=sm_90)

foreach(architecture 80 90)
  add_test(NAME Resources.AgreeWithPtxasForSm${architecture}
    COMMAND ${CMAKE_COMMAND} -E env ATTNLAB_EMULATOR_ARCH=${architecture}
      ${CMAKE_COMMAND} -DPROGRAM=./sm_${architecture} -P ${CMAKE_CURRENT_SOURCE_DIR}/CompareWithPtxas.cmake)
  set_tests_properties(Resources.AgreeWithPtxasForSm${architecture} PROPERTIES LABELS emulator)
endforeach()
attnlab_expect_output(Startup.RefusesAProgramWithoutSuitablePtx "no PTX for sm_80.*status 1"
  ATTNLAB_EMULATOR_ARCH=80 ./sm_90)
attnlab_expect_output(Startup.IsAnH100ForAProgramThatNeedsOne "status 0" ./sm_90)
attnlab_expect_output(Startup.RefusesABadArchitecture "ARCH must be 75, 80, 86, 89 or 90, not '70'.*status 2"
  ATTNLAB_EMULATOR_ARCH=70 ./sm_80)
attnlab_expect_output(Startup.RefusesABadSeed "SEED must be a whole number.*status 2"
  ATTNLAB_EMULATOR_SEED=-1 ./sm_80)
attnlab_expect_output(Startup.RefusesABadAllowance "ALLOW must be a list.*status 2"
  ATTNLAB_EMULATOR_ALLOW=lockstep,races ./sm_80)
attnlab_expect_output(Startup.TakesTheInstructionLimit "-lineinfo.* more than 10 warp.*status 1"
  ATTNLAB_EMULATOR_INSTRUCTION_LIMIT=10 ./sm_80)

# The same kernel in each of nvcc's ways to compress.
foreach(mode none size speed)
  add_custom_command(OUTPUT ${mode}.fatbin DEPENDS resources.cu VERBATIM
    COMMAND ${CMAKE_CUDA_COMPILER} -arch=sm_80 -fatbin --compress-mode=${mode}
      $<$<NOT:$<STREQUAL:${mode},none>>:-Xfatbin=-compress-all>
      ${CMAKE_CURRENT_SOURCE_DIR}/resources.cu -o ${mode}.fatbin COMMAND_EXPAND_LISTS)
endforeach()
attnlab_test(emulator_linking
  SOURCES fat_binary_test.cpp linked_functions_test.cpp none.fatbin size.fatbin speed.fatbin
  LIBRARIES attnlab::emulator)
target_include_directories(emulator_linking_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(emulator_linking_test PRIVATE ATTNLAB_FAT_BINARIES="${CMAKE_CURRENT_BINARY_DIR}")

# The emulator against itself shows that every form of the probe runs, in any order of warps.
set(probe $<TARGET_FILE:attnlab-probe-emulator>)
add_dependencies(emulator_test attnlab-probe-emulator)
attnlab_expect_output(Probe.Writes "^status 0" ATTNLAB_EMULATOR_ARCH=90 ${probe} --write probe.bin)
attnlab_expect_output(Probe.AgreesWithItself " 0 within tolerance, 0 different, 0 skipped.status 0"
  ATTNLAB_EMULATOR_ARCH=90 ATTNLAB_EMULATOR_SEED=5 ${probe} --compare probe.bin -o probe.csv)
attnlab_expect_output(Probe.SkipsWhatOneSideLacks "stmatrix[^,]*,skipped,.*status 0"
  ATTNLAB_EMULATOR_ARCH=80 ${probe} --compare probe.bin)
attnlab_expect_output(Probe.CoversHopper "mbarrier[^,]*,exact,.*bulk.tensor[^,]*,exact,.*wgmma[^,]*,exact,.*status 0"
  ATTNLAB_EMULATOR_ARCH=90 ${probe} --compare probe.bin)
attnlab_expect_output(Probe.FindsADamagedResult "add.s16,different,1024,1,1,.*status 1" sh -c
  "cp probe.bin damaged.bin && printf x | dd of=damaged.bin bs=1 seek=999 conv=notrunc && ${probe} --compare damaged.bin")
attnlab_expect_output(Probe.RefusesAnotherFile "not a whole file.*status 2" ${probe} --compare sm_80.log)
attnlab_expect_output(Emulator.ReportsTheHostsShare "host share: [1-9][0-9][0-9]+ waits; [0-9.]+ s .*status 0"
  ATTNLAB_EMULATOR_HOST_SHARE=1 ${probe} --write host-share.bin)
set_tests_properties(Probe.Writes PROPERTIES FIXTURES_SETUP probe)
set_tests_properties(Probe.AgreesWithItself Probe.CoversHopper Probe.SkipsWhatOneSideLacks Probe.FindsADamagedResult
  PROPERTIES FIXTURES_REQUIRED probe)
