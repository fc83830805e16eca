attnlab_library(reference FOLDERS . USES core PRIVATE Eigen3::Eigen)

# parallel_for hands out the tiles.
target_compile_definitions(attnlab_reference PRIVATE EIGEN_DONT_PARALLELIZE)
