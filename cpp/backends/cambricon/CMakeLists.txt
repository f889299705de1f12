hotops_find_sdk(sdk TITLE "Cambricon's Neuware SDK" HEADER include/cnnl.h
                VARIABLES NEUWARE_HOME USUAL /usr/local/neuware)

file(STRINGS "${sdk}/include/cnnl.h" major REGEX "define +CNNL_MAJOR +[0-9]+")
if(major MATCHES "CNNL_MAJOR +([01])([^0-9]|$)")
  message(FATAL_ERROR "The cambricon back end needs CNNL 2, but ${sdk} has CNNL ${CMAKE_MATCH_1}.")
endif()

hotops_add_composed_library(cambricon)
hotops_link_sdk(cambricon "${sdk}" cnrt cnnl cnnl_extra)
