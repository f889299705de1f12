file(GLOB sources CONFIGURE_DEPENDS *.cc)
hotops_add_composed_library(cambricon)
emulate_library(hotops_cambricon ${sources})
