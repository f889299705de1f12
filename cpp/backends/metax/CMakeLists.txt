hotops_find_sdk(sdk TITLE "MetaX's MACA SDK" COMPILER mxgpu_llvm/bin/mxcc
                VARIABLES MACA_PATH MACA_HOME USUAL /opt/maca)

hotops_add_simt_library(metax)
# The SDK's headers include each other without their folders.
target_include_directories(hotops_metax SYSTEM PRIVATE "${sdk}/include/mcr" "${sdk}/include/common"
                                                       "${sdk}/include/mcblas")
hotops_compile_kernels(metax "${sdk}/mxgpu_llvm/bin/mxcc" -x maca)
hotops_link_sdk(metax "${sdk}" mcruntime mcblas)
