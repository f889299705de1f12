hotops_find_sdk(sdk TITLE "Huawei's CANN toolkit" HEADER include/acl/acl.h
                VARIABLES ASCEND_HOME_PATH ASCEND_TOOLKIT_HOME
                USUAL /usr/local/Ascend/cann /usr/local/Ascend/ascend-toolkit/latest)
hotops_expect_release("CANN 8.5" "${sdk}" aclrtFreeWithDevSync include/acl/acl_rt*.h)
if(NOT EXISTS "${sdk}/include/aclnnop/aclnn_add.h")
  message(FATAL_ERROR "The CANN toolkit in ${sdk} has no operators: there is no "
                      "include/aclnnop/aclnn_add.h. Install CANN's operator package for your card.")
endif()

# Newer toolkits split the operators among several libraries.
file(GLOB operators RELATIVE "${sdk}/lib64" "${sdk}/lib64/libopapi*.so")
list(FILTER operators INCLUDE REGEX "^libopapi(_math|_nn|_transformer)?\\.so$")
list(TRANSFORM operators REPLACE "^lib(.*)\\.so$" "\\1")
if(NOT operators)
  set(operators opapi)
endif()

hotops_add_composed_library(ascend)
# The driver's libascend_hal.so is left out, since a build machine may have only its stub.
hotops_link_sdk(ascend "${sdk}" ascendcl nnopbase ${operators})
