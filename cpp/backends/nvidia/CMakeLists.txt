if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(nvcc_on_path nvcc NO_CACHE)
  set(usual /usr/local/cuda /opt/cuda)
  if(nvcc_on_path)
    cmake_path(SET root NORMALIZE "${nvcc_on_path}/../..")
    list(PREPEND usual "${root}")
  endif()
  hotops_find_sdk(sdk TITLE "NVIDIA's CUDA toolkit" COMPILER bin/nvcc
                  VARIABLES CUDA_HOME CUDA_PATH CUDAToolkit_ROOT USUAL ${usual})
  cmake_path(SET CMAKE_CUDA_COMPILER NORMALIZE "${sdk}/bin/nvcc")
endif()
if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)  # later cards compile the PTX for sm_90
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "hotops needs CUDA 12 or later, but ${CMAKE_CUDA_COMPILER} is of CUDA "
                      "${CMAKE_CUDA_COMPILER_VERSION}.")
endif()
include(Cublas.cmake)

hotops_add_simt_library(nvidia)
target_sources(hotops_nvidia PRIVATE ${hotops_kernels})
# A runtime of our own keeps our launch errors apart from the framework's.
set_target_properties(hotops_nvidia PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static
                                               LINKER_LANGUAGE CUDA)
target_compile_options(hotops_nvidia PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
target_include_directories(hotops_nvidia SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES}
                                                        "${cublas_headers}")
target_link_libraries(hotops_nvidia PRIVATE "${cublas_library}" "${cublas_lt_library}")
set_property(TARGET hotops_nvidia APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../${cublas_wheel_folder}/lib")
hotops_install_backend(nvidia)
