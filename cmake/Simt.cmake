# What the back ends that share cpp/backends/simt/ have in common. Its *.cu and *.vendor.cc files
# see a vendor's headers, and the rest are compiled once for all.
include_guard(GLOBAL)

# The sources in one back end's folder that the chosen operators need.
function(hotops_simt_sources variable vendor)
  set(root "${PROJECT_SOURCE_DIR}/cpp/backends")
  if(HOTOPS_OPERATORS)
    file(GLOB sources CONFIGURE_DEPENDS "${root}/simt/*.cc")
    foreach(operator IN LISTS hotops_operators)
      file(GLOB plans "${root}/simt/ops/${operator}.cc" "${root}/${vendor}/ops/${operator}.cc")
      list(APPEND sources ${plans})
    endforeach()
    hotops_with_included_sources(sources "backends/(simt|${vendor})" ${sources})
  else()
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${root}/simt/*.cc" "${root}/simt/*.cu"
         "${root}/${vendor}/*.cc" "${root}/${vendor}/*.cu")
  endif()
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# Adds the library hotops_VENDOR with its host code, and sets `hotops_kernels` to its *.cu files.
# The caller compiles those, and adds the SDK.
function(hotops_add_simt_library vendor)
  hotops_simt_sources(sources ${vendor})
  set(kernels ${sources})
  list(FILTER kernels INCLUDE REGEX "\\.cu$")
  set(own ${sources})
  list(FILTER own INCLUDE REGEX "(\\.vendor|/cpp/backends/${vendor}/.*)\\.cc$")
  list(REMOVE_ITEM sources ${kernels} ${own})
  if(NOT TARGET hotops_simt)
    add_library(hotops_simt OBJECT ${sources})
    target_link_libraries(hotops_simt PRIVATE hotops_headers)
    set_target_properties(hotops_simt PROPERTIES CXX_VISIBILITY_PRESET hidden)
  endif()
  add_library(hotops_${vendor} MODULE ${own})
  target_include_directories(hotops_${vendor} PRIVATE "${PROJECT_SOURCE_DIR}/cpp/backends/${vendor}")
  target_link_libraries(hotops_${vendor} PRIVATE hotops hotops_simt)
  set_target_properties(hotops_${vendor} PROPERTIES CXX_VISIBILITY_PRESET hidden
                                                    CUDA_VISIBILITY_PRESET hidden)
  if(NOT HOTOPS_SANITIZERS)
    target_link_options(hotops_${vendor} PRIVATE LINKER:--no-undefined)
  endif()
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

# Links the SDK's libraries, and installs the back end so that it finds them where they are now.
function(hotops_link_sdk vendor root)
  foreach(name IN LISTS ARGN)
    unset(library)
    find_library(library ${name} PATHS "${root}" PATH_SUFFIXES lib lib64 NO_DEFAULT_PATH NO_CACHE)
    if(NOT library)
      message(FATAL_ERROR "The ${vendor} SDK in ${root} lacks lib${name}.so, in both lib and lib64.")
    endif()
    target_link_libraries(hotops_${vendor} PRIVATE "${library}")
  endforeach()
  target_include_directories(hotops_${vendor} SYSTEM PRIVATE "${root}/include")
  hotops_install_backend(${vendor})
endfunction()

function(hotops_install_backend vendor)
  set_target_properties(hotops_${vendor} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
                                                    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
  install(TARGETS hotops_${vendor} LIBRARY DESTINATION "${hotops_library_folder}")
endfunction()

# Sets `variable` to the SDK folder that holds COMPILER, or stops. A variable that is set, in CMake
# or the environment, is obeyed even if wrong: another SDK would be a surprise.
function(hotops_find_sdk variable)
  cmake_parse_arguments(PARSE_ARGV 1 sdk "" "TITLE;COMPILER" "VARIABLES;USUAL")
  list(JOIN sdk_USUAL " or " searched)
  set(candidates ${sdk_USUAL})
  foreach(name IN LISTS sdk_VARIABLES)
    set(value ${${name}} $ENV{${name}})
    if(value)
      list(GET value 0 candidates)
      set(searched "${candidates}, which ${name} names")
      break()
    endif()
  endforeach()
  foreach(root IN LISTS candidates)
    if(EXISTS "${root}/${sdk_COMPILER}")
      set(${variable} "${root}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
  list(GET sdk_VARIABLES 0 name)
  message(FATAL_ERROR "${sdk_TITLE} was not found: there is no ${sdk_COMPILER} in ${searched}. "
                      "Set ${name} to the folder that holds it.")
endfunction()
