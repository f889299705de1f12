set(HOTOPS_ILUVATAR_ARCHITECTURES "ivcore11;ivcore20" CACHE STRING "The BI-V150 is ivcore11")

hotops_find_sdk(sdk TITLE "Iluvatar's CoreX SDK" COMPILER bin/clang++
                VARIABLES COREX_HOME COREX_PATH CUDA_PATH USUAL /usr/local/corex)
list(TRANSFORM HOTOPS_ILUVATAR_ARCHITECTURES PREPEND --cuda-gpu-arch= OUTPUT_VARIABLE architectures)

hotops_add_simt_library(iluvatar)
hotops_compile_kernels(iluvatar "${sdk}/bin/clang++" -x ivcore ${architectures} "--cuda-path=${sdk}")
hotops_link_sdk(iluvatar "${sdk}" cudart cublas)
