set(HOTOPS_MOORE_ARCHITECTURES "mp_22;mp_31" CACHE STRING "Any of mp_21, mp_22 and mp_31")

hotops_find_sdk(sdk TITLE "Moore Threads' MUSA SDK" COMPILER bin/mcc
                VARIABLES MUSA_HOME MUSA_ROOT MUSA_PATH USUAL /usr/local/musa)
hotops_expect_release("MUSA 4" "${sdk}" musaStreamIsCapturing lib/libmusart.so lib64/libmusart.so)
list(TRANSFORM HOTOPS_MOORE_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE architectures)

# mcc does not find the C++ library by itself.
set(standard_library ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
list(FILTER standard_library INCLUDE REGEX "/c\\+\\+/")
list(TRANSFORM standard_library PREPEND -isystem)

hotops_add_simt_library(moore)
hotops_compile_kernels(moore "${sdk}/bin/mcc" -x musa ${architectures} ${standard_library})
hotops_link_sdk(moore "${sdk}" musa musart mublas)
