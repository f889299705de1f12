find_package(Threads REQUIRED)
if(HOTOPS_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
endif()

# Finds a build requirement's folder without importing it.
function(hotops_find_python_package variable module distribution)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('${module}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "${Python_EXECUTABLE} lacks a build requirement: pip install ${distribution}")
  endif()
  set(${variable} "${folder}" PARENT_SCOPE)
endfunction()

# The official dlpack.h has no package of its own.
hotops_find_python_package(tvm_ffi_folder tvm_ffi apache-tvm-ffi)

add_library(hotops_headers INTERFACE)
target_include_directories(hotops_headers INTERFACE cpp cpp/include)
target_include_directories(hotops_headers SYSTEM INTERFACE "${tvm_ffi_folder}/include")
