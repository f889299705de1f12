# What the back ends that share cpp/backends/simt/ have in common. Its *.cu and *.vendor.cc files
# see a vendor's headers, and the rest are compiled once for all.
include_guard(GLOBAL)
include(${CMAKE_CURRENT_LIST_DIR}/Accelerator.cmake)

# Adds the library hotops_VENDOR with its host code, and sets `hotops_kernels` to its *.cu files.
# The caller compiles those, and adds the SDK.
function(hotops_add_simt_library vendor)
  hotops_backend_sources(sources simt ${vendor})
  set(kernels ${sources})
  list(FILTER kernels INCLUDE REGEX "\\.cu$")
  set(own ${sources})
  list(FILTER own INCLUDE REGEX "(\\.vendor|/cpp/backends/${vendor}/.*)\\.cc$")
  list(REMOVE_ITEM sources ${kernels} ${own})
  hotops_add_shared_code(simt ${sources})
  hotops_add_backend(${vendor} simt ${own})
  set(hotops_kernels ${kernels} PARENT_SCOPE)
endfunction()

# Compiles `hotops_kernels` with a clang-like compiler that CMake has no language for.
function(hotops_compile_kernels vendor compiler)
  set(includes "$<TARGET_PROPERTY:hotops_${vendor},INCLUDE_DIRECTORIES>")
  foreach(source IN LISTS hotops_kernels)
    file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}/cpp/backends" "${source}")
    string(MAKE_C_IDENTIFIER "${name}" stem)
    set(object "${CMAKE_CURRENT_BINARY_DIR}/${stem}.o")
    add_custom_command(
      OUTPUT "${object}"
      COMMAND "${compiler}" ${ARGN} -std=c++17 -O3 -fPIC -fvisibility=hidden
              "-I$<JOIN:${includes},;-I>" -MD -MF "${object}.d" -c "${source}" -o "${object}"
      DEPENDS "${source}"
      DEPFILE "${object}.d"
      COMMENT "Building ${name} for ${vendor}"
      COMMAND_EXPAND_LISTS VERBATIM)
    target_sources(hotops_${vendor} PRIVATE "${object}")
  endforeach()
endfunction()
