# What every accelerator's back end has in common: cpp/backends/device/, and finding its SDK.
include_guard(GLOBAL)

# Compiles sources that see no vendor's header, once for all vendors, as hotops_NAME.
function(hotops_add_shared_code name)
  if(NOT TARGET hotops_${name})
    add_library(hotops_${name} OBJECT ${ARGN})
    target_link_libraries(hotops_${name} PRIVATE hotops_headers)
    set_target_properties(hotops_${name} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  endif()
endfunction()

# Adds the library hotops_VENDOR, from the shared code of `family` and the sources that follow.
function(hotops_add_backend vendor family)
  hotops_backend_sources(shared device)
  hotops_add_shared_code(device ${shared})
  add_library(hotops_${vendor} MODULE ${ARGN})
  target_include_directories(hotops_${vendor} PRIVATE "${PROJECT_SOURCE_DIR}/cpp/backends/${vendor}")
  target_link_libraries(hotops_${vendor} PRIVATE hotops hotops_device hotops_${family})
  set_target_properties(hotops_${vendor} PROPERTIES CXX_VISIBILITY_PRESET hidden
                                                    CUDA_VISIBILITY_PRESET hidden)
  if(NOT HOTOPS_SANITIZERS)
    target_link_options(hotops_${vendor} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

# Adds hotops_VENDOR for a vendor whose operators are composed in cpp/backends/library/. The caller
# adds the SDK.
function(hotops_add_composed_library vendor)
  hotops_backend_sources(shared library)
  hotops_add_shared_code(library ${shared})
  hotops_backend_sources(own ${vendor})
  hotops_add_backend(${vendor} library ${own})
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

# Stops unless a header or library of the SDK names `call`, which `release` was the first to have.
# Vendors move and rename their version files, but not their calls.
function(hotops_expect_release release root call)
  list(TRANSFORM ARGN PREPEND "${root}/" OUTPUT_VARIABLE patterns)
  file(GLOB files ${patterns})
  foreach(file IN LISTS files)
    file(STRINGS "${file}" found REGEX "${call}" LIMIT_COUNT 1)
    if(found)
      return()
    endif()
  endforeach()
  message(FATAL_ERROR "hotops needs ${release} or later, but the SDK in ${root} lacks ${call}.")
endfunction()

function(hotops_install_backend vendor)
  set_target_properties(hotops_${vendor} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
                                                    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
  install(TARGETS hotops_${vendor} LIBRARY DESTINATION ${hotops_library_folder})
endfunction()

# Sets `variable` to the SDK folder that holds COMPILER or HEADER, or stops. A variable that is set,
# in CMake or the environment, is obeyed even if wrong: another SDK would be a surprise.
function(hotops_find_sdk variable)
  cmake_parse_arguments(PARSE_ARGV 1 sdk "" "TITLE;COMPILER;HEADER" "VARIABLES;USUAL")
  set(sign ${sdk_COMPILER} ${sdk_HEADER})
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
    if(EXISTS "${root}/${sign}")
      set(${variable} "${root}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
  list(GET sdk_VARIABLES 0 name)
  message(FATAL_ERROR "${sdk_TITLE} was not found: there is no ${sign} in ${searched}. "
                      "Set ${name} to the folder that holds it.")
endfunction()
