cmake_minimum_required(VERSION 3.25)
project(hotops VERSION 0.1.0 LANGUAGES CXX)

set(HOTOPS_OPERATORS "" CACHE STRING "Build only these operators, for a quick smoke build")
set(HOTOPS_SANITIZERS "" CACHE STRING "The value of -fsanitize=")
set(HOTOPS_VENDOR "" CACHE STRING "The accelerator back end to build beside the CPU's")
set(HOTOPS_EMULATED_VENDORS "" CACHE STRING "Build these back ends on the emulated SDK, for tests")
option(HOTOPS_PYTHON "Build the Python module" ON)
option(HOTOPS_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)  # a changed kernel relinks one library
set(CMAKE_INSTALL_RPATH "$ORIGIN")

include(cmake/CompilerFlags.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Generate.cmake)
include(cmake/Simt.cmake)

# The core, the operators' checks, the public C++ functions and the CPU back end.
file(GLOB core_sources CONFIGURE_DEPENDS cpp/core/*.cc)
list(TRANSFORM hotops_operators REPLACE ".+" "${PROJECT_SOURCE_DIR}/cpp/ops/\\0.cc"
     OUTPUT_VARIABLE check_sources)
file(GLOB check_sources CONFIGURE_DEPENDS ${check_sources})  # a schema may say it all
hotops_with_included_sources(check_sources ops ${check_sources} "${PROJECT_SOURCE_DIR}/cpp/ops/results.cc"
                             "${PROJECT_SOURCE_DIR}/cpp/ops/pack.cc")
add_library(hotops SHARED ${core_sources} ${check_sources} "${hotops_generated}/cpp_api.cc"
            "${hotops_generated}/checks.cc")
target_link_libraries(hotops PUBLIC hotops_headers Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
# Calls within the library go straight to their target.
target_compile_options(hotops PRIVATE -fno-semantic-interposition)
target_link_options(hotops PRIVATE LINKER:-Bsymbolic-functions)
add_subdirectory(cpp/backends/cpu)
include(cmake/Install.cmake)

if(HOTOPS_VENDOR)
  add_subdirectory(cpp/backends/${HOTOPS_VENDOR})
endif()
if(HOTOPS_EMULATED_VENDORS)
  add_subdirectory(tests/emulator)
endif()

if(HOTOPS_PYTHON)
  add_subdirectory(cpp/bindings)
  add_subdirectory(cpp/bench)
endif()

if(HOTOPS_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
