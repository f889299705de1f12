hotops_add_composed_library(ascend)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
emulate_library(hotops_ascend ${sources})

# CANN has a header for each operator, and here one declares them all.
foreach(name add add_rms_norm addmm amax arange baddbmm bitwise_xor_tensor copy cumsum div exp
             eq_tensor fill_scalar floor_divide fused_infer_attention_score_v3 gelu_v2 index_copy
             index_select layer_norm le_tensor log logical_and lt_tensor matmul mul reduce_sum
             rms_norm rope_with_sin_cos_cache s_where sigmoid silu softmax sort sub swi_glu tanh)
  file(CONFIGURE OUTPUT "include/aclnnop/aclnn_${name}.h" CONTENT "#include \"emulator/aclnn.h\"\n")
endforeach()
target_include_directories(hotops_ascend PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/include")
