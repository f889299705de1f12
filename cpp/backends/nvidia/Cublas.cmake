# Finds cuBLAS in the toolkit, or else in NVIDIA's wheel, and sets the `cublas_*` variables.

string(REGEX MATCH "^[0-9]+" major "${CMAKE_CUDA_COMPILER_VERSION}")
string(REGEX MATCH "^[0-9]+\\.[0-9]+" release "${CMAKE_CUDA_COMPILER_VERSION}")
if(major GREATER_EQUAL 13)
  set(cublas_wheel nvidia-cublas==${release}.*)
  set(cublas_wheel_folder nvidia/cu${major})
else()
  set(cublas_wheel nvidia-cublas-cu${major}==${release}.*)
  set(cublas_wheel_folder nvidia/cublas)
endif()

# pip's build isolation hides the environment's packages from `import`, but not their folder.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import sys, sysconfig; print(sysconfig.get_path('platlib'), *filter(None, sys.path), sep=';')"
  OUTPUT_VARIABLE wheel_roots OUTPUT_STRIP_TRAILING_WHITESPACE)
list(TRANSFORM wheel_roots APPEND "/${cublas_wheel_folder}")

set(places ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} ${wheel_roots})
list(FILTER places EXCLUDE REGEX "/stubs$")
find_path(cublas_headers cublas_v2.h HINTS ${places} PATH_SUFFIXES include NO_CACHE)
find_library(cublas_library NAMES libcublas.so.${major} HINTS ${places} PATH_SUFFIXES lib NO_CACHE)
find_library(cublas_lt_library NAMES libcublasLt.so.${major} HINTS ${places} PATH_SUFFIXES lib NO_CACHE)
if(NOT cublas_headers OR NOT cublas_library OR NOT cublas_lt_library)
  message(FATAL_ERROR "cuBLAS ${major} was not found beside ${CMAKE_CUDA_COMPILER}. Add it to the "
                      "toolkit, or run: pip install '${cublas_wheel}'")
endif()
