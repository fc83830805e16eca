# The toolchain file of scripts/test-neon. ARM_LIBRARIES is where it unpacked Debian's arm64 packages.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

# Libraries that are only headers still come from the host.
set(CMAKE_PREFIX_PATH ${ARM_LIBRARIES}/usr)
