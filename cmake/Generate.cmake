# Runs the generator, and sets `hotops_operators` and `hotops_generated`.

file(GLOB schemas CONFIGURE_DEPENDS codegen/schemas/*.toml)
file(GLOB generator CONFIGURE_DEPENDS codegen/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schemas} ${generator})

if(HOTOPS_OPERATORS)
  string(REPLACE "," ";" hotops_operators "${HOTOPS_OPERATORS}")
  if(HOTOPS_TESTS)
    list(APPEND hotops_operators add cat gemm linear quantized_linear rms_norm silu_and_mul)
    list(REMOVE_DUPLICATES hotops_operators)
  endif()
else()
  list(TRANSFORM schemas REPLACE ".*/(.*)\\.toml" "\\1" OUTPUT_VARIABLE hotops_operators)
endif()

set(hotops_generated "${PROJECT_BINARY_DIR}/generated")
execute_process(
  COMMAND "${Python_EXECUTABLE}" -B -m codegen --out "${hotops_generated}" ${hotops_operators}
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" RESULT_VARIABLE failed ERROR_VARIABLE reason)
if(failed)
  message(FATAL_ERROR "${reason}")
endif()
# The length of the tables that have a place for each operator. It is rounded up, so that a new
# operator seldom rebuilds every file.
list(LENGTH schemas places)
math(EXPR places "(${places} + 95) / 96 * 96")
file(CONFIGURE OUTPUT "${hotops_generated}/operator_places.h" CONTENT
     "#pragma once\nnamespace hotops {\nconstexpr int kOperatorPlaces = ${places};\n}\n")
target_include_directories(hotops_headers INTERFACE "${hotops_generated}" "${hotops_generated}/include")

# Adds to a list of files the sources of every header under cpp/`folder` that they include, directly
# or not, so that a smoke build compiles only what its operators need.
function(hotops_with_included_sources variable folder)
  set(pending ${ARGN})
  set(seen "")
  while(pending)
    list(POP_FRONT pending file)
    if(file IN_LIST seen)
      continue()
    endif()
    list(APPEND seen "${file}")
    file(STRINGS "${file}" includes REGEX "^#include \"${folder}/.*\\.h\"")
    list(TRANSFORM includes REPLACE "#include \"(.*)\\.h\".*" "${PROJECT_SOURCE_DIR}/cpp/\\1")
    foreach(stem IN LISTS includes)
      # A kernel family with a folder of its own comes whole.
      if(stem MATCHES "/backends/[^/]+/([^/]+)/[^/]+$" AND NOT CMAKE_MATCH_1 MATCHES "^(kernels|ops)$")
        cmake_path(GET stem PARENT_PATH family)
        file(GLOB found CONFIGURE_DEPENDS "${family}/*.cc" "${family}/*.cu")
      else()
        file(GLOB found "${stem}.cc" "${stem}.isa.cc" "${stem}.vendor.cc" "${stem}.cu")
      endif()
      list(APPEND pending "${stem}.h" ${found})
    endforeach()
  endwhile()
  list(FILTER seen INCLUDE REGEX "\\.c[cu]$")
  set(${variable} ${seen} PARENT_SCOPE)
endfunction()

# The sources in some folders of cpp/backends/. A smoke build takes those at the top, the plans of
# its operators, and what these include.
function(hotops_backend_sources variable)
  list(TRANSFORM ARGN PREPEND "${PROJECT_SOURCE_DIR}/cpp/backends/" OUTPUT_VARIABLE roots)
  list(TRANSFORM roots APPEND "/*.c[cu]")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${roots})
  if(HOTOPS_OPERATORS)
    list(JOIN ARGN "|" folders)
    list(JOIN hotops_operators "|" plans)
    file(STRINGS "${hotops_generated}/attentions.h" attentions REGEX "^#include")
    if(attentions)
      string(APPEND plans "|attention")
    endif()
    list(FILTER sources INCLUDE REGEX "/backends/(${folders})/([^/]+|ops/(${plans})\\.cc)$")
    hotops_with_included_sources(sources "backends/(${folders})" ${sources})
  endif()
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()
