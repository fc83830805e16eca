if(NOT ATTNLAB_HAS_CUDA)
  return()
endif()

attnlab_test(cuda
  SOURCES counters_test.cpp graph_test.cpp hopper_test.cpp planner_test.cpp simple_test.cpp
    tensor_cores_test.cpp tiled_test.cpp
  LIBRARIES attnlab_cuda_planner attnlab_kernels attnlab_reference)
add_dependencies(cuda_test cuda-modules)

add_test(NAME CudaHopper.IsRefusedOnAnA100
  COMMAND attnlab sweep --device emulator --kernel cuda-hopper --prompt 8)
set_tests_properties(CudaHopper.IsRefusedOnAnA100 PROPERTIES LABELS cuda
  ENVIRONMENT ATTNLAB_EMULATOR_ARCH=80 PASS_REGULAR_EXPRESSION "needs an sm_90 GPU.* not sm_80")

add_test(NAME CudaTiled.EveryHeadRunsWith100KiBOfSharedMemory
  COMMAND cuda_test --gtest_filter=*CudaTiled.Every*Instance*/emulator)
add_test(NAME CudaTiled.PrefillTakesTheMediumShapeWith100KiB
  COMMAND attnlab sweep --device emulator --q-heads 4 --kv-heads 1 --prompt 64)
set_tests_properties(CudaTiled.EveryHeadRunsWith100KiBOfSharedMemory
  CudaTiled.PrefillTakesTheMediumShapeWith100KiB PROPERTIES LABELS cuda ENVIRONMENT ATTNLAB_EMULATOR_ARCH=86)
set_tests_properties(CudaTiled.PrefillTakesTheMediumShapeWith100KiB PROPERTIES
  PASS_REGULAR_EXPRESSION ",ok,.*medium64x32|medium64x32.*,ok,")

add_test(NAME CudaHopper.SerialisedProductsFailTheBuild
  COMMAND ${PROJECT_SOURCE_DIR}/kernels/cuda/hopper/fail-on-slow-code ${CMAKE_CUDA_COMPILER}
    -arch=sm_90a -cubin ${CMAKE_CURRENT_SOURCE_DIR}/serialised.ptx -o serialised.cubin)
set_tests_properties(CudaHopper.SerialisedProductsFailTheBuild PROPERTIES LABELS cuda
  PASS_REGULAR_EXPRESSION "error: ptxas has slowed")

# A program of its own, because it links the emulator in place of the CUDA runtime.
attnlab_test(cuda_loads SOURCES loads_test.cpp LIBRARIES attnlab_cuda_loads attnlab_emulator)
