# Builds for 64-bit Arm Linux with GCC's cross compiler. Set CMAKE_SYSROOT to a folder that holds
# the target's libraries in Debian's layout.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)

set(ENV{PKG_CONFIG_PATH} "")
set(ENV{PKG_CONFIG_SYSROOT_DIR} "${CMAKE_SYSROOT}")
set(ENV{PKG_CONFIG_LIBDIR}
    ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig:${CMAKE_SYSROOT}/usr/share/pkgconfig)

# With an emulator, CTest can run the suites and the build can run the command.
find_program(TW_QEMU_AARCH64 NAMES qemu-aarch64 qemu-aarch64-static)
if(TW_QEMU_AARCH64)
    set(CMAKE_CROSSCOMPILING_EMULATOR ${TW_QEMU_AARCH64} -L ${CMAKE_SYSROOT}/)
endif()
