set(HOTOPS_METAX_ARCHITECTURES "" CACHE STRING "Such as xcore1000, or none for mxcc's default")

hotops_find_sdk(sdk TITLE "MetaX's MACA SDK" COMPILER mxgpu_llvm/bin/mxcc
                VARIABLES MACA_PATH MACA_HOME USUAL /opt/maca)
list(TRANSFORM HOTOPS_METAX_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE architectures)

hotops_add_simt_library(metax)
# The SDK's headers include each other without their folders.
target_include_directories(hotops_metax SYSTEM PRIVATE "${sdk}/include/mcr" "${sdk}/include/common"
                                                       "${sdk}/include/mcblas")
hotops_compile_kernels(metax "${sdk}/mxgpu_llvm/bin/mxcc" -x maca ${architectures}
                       "--maca-path=${sdk}")
hotops_link_sdk(metax "${sdk}" mcruntime mcblas)
