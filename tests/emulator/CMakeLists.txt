# Builds each back end in HOTOPS_EMULATED_VENDORS on the emulated SDK, into <build>/emulated.

include(CheckCXXSourceRuns)

# Without these instructions, each float16 conversion and fmaf is a library call.
set(CMAKE_REQUIRED_FLAGS "-mf16c -mfma")
check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"fma\"); }" HOTOPS_HOST_HAS_FMA)
unset(CMAKE_REQUIRED_FLAGS)
if(HOTOPS_HOST_HAS_FMA)
  set(host_options -mf16c -mfma)
endif()

file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
add_library(emulator OBJECT ${sources})
target_include_directories(emulator PUBLIC include)
# A fault jumps from a fiber's stack to the thread's, which the fortified longjmp refuses.
target_compile_options(emulator PRIVATE ${host_options} -U_FORTIFY_SOURCE)
set_target_properties(emulator PROPERTIES CXX_VISIBILITY_PRESET hidden)

# Gives `library` devices of its own.
function(add_emulator library)
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/shared.ld")
  target_compile_definitions(${library} PRIVATE HOTOPS_EMULATED)
  target_link_libraries(${library} PRIVATE emulator Threads::Threads)
  target_link_options(${library} PRIVATE "LINKER:-T,${script}")
  set_target_properties(${library} PROPERTIES LINK_DEPENDS "${script}" CXX_VISIBILITY_PRESET hidden
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/emulated")
endfunction()

# Gives `library` a SIMT vendor's SDK, and compiles the kernels that follow.
function(emulate library vendor)
  add_emulator(${library})
  target_sources(${library} PRIVATE sdk/${vendor}/traits.cc ${ARGN})
  target_include_directories(${library} PRIVATE sdk/${vendor})
  # Kernels read memory as any type. The emulator has its own handlers for the sanitizers.
  set(options -std=c++17 ${host_options} -fdata-sections -fno-strict-aliasing -Wno-unknown-pragmas
              -fsanitize=alignment -fno-sanitize-recover=alignment -include emulator/device.h)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    list(APPEND options -fsanitize=thread --param=tsan-instrument-func-entry-exit=0)
  endif()
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${options}")
endfunction()

add_subdirectory(library)

set(simt_vendors "")
foreach(vendor IN LISTS HOTOPS_EMULATED_VENDORS)
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${vendor}/CMakeLists.txt")
    add_subdirectory(${vendor})
    continue()
  endif()
  list(APPEND simt_vendors ${vendor})
  hotops_add_simt_library(${vendor})
  emulate(hotops_${vendor} ${vendor} ${hotops_kernels})
  add_library(probes_${vendor} MODULE)
  emulate(probes_${vendor} ${vendor} probes.cu)
endforeach()

add_subdirectory(blas)
