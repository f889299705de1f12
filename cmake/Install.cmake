# Where the libraries go, and the package that `find_package(hotops)` reads.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(HOTOPS_PYTHON)
  # All within the Python package, where CMake also looks if site-packages is a prefix.
  set(hotops_library_folder hotops)
  set(include_folder hotops/include)
  set(package_folder hotops/cmake)
else()
  set(hotops_library_folder "${CMAKE_INSTALL_LIBDIR}")
  set(include_folder "${CMAKE_INSTALL_INCLUDEDIR}")
  set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/hotops")
endif()

install(TARGETS hotops LIBRARY DESTINATION "${hotops_library_folder}")
install(DIRECTORY cpp/include/hotops "${hotops_generated}/include/hotops"
        DESTINATION "${include_folder}")
# In a folder of our own, so that it replaces no other package's copy.
install(FILES "${tvm_ffi_folder}/include/dlpack/dlpack.h"
        DESTINATION "${include_folder}/hotops/third_party/dlpack")

set(package "${PROJECT_BINARY_DIR}/package/hotopsConfig")
configure_package_config_file(cmake/hotopsConfig.cmake.in "${package}.cmake"
                              INSTALL_DESTINATION "${package_folder}"
                              PATH_VARS hotops_library_folder include_folder
                              NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file("${package}Version.cmake" COMPATIBILITY AnyNewerVersion)
install(FILES "${package}.cmake" "${package}Version.cmake" DESTINATION "${package_folder}")
