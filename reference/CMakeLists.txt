attnlab_library(reference
  SOURCES
    bound.cpp expected.cpp merge.cpp oracle.cpp plain_cache.cpp reference_kernel.cpp
    sequence_data.cpp
  USES core
  PRIVATE Eigen3::Eigen)

# parallel_for hands out the blocks.
target_compile_definitions(attnlab_reference PRIVATE EIGEN_DONT_PARALLELIZE)

add_subdirectory(conformance)
