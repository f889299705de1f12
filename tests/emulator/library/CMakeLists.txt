file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(emulated_library OBJECT ${sources})
target_include_directories(emulated_library PUBLIC include ../include)
target_compile_options(emulated_library PRIVATE ${host_options})
set_target_properties(emulated_library PROPERTIES CXX_VISIBILITY_PRESET hidden EXCLUDE_FROM_ALL ON)

# Makes a back end's library hold devices of its own, and an operator library from the sources that
# follow, whose headers are in the caller's include/.
function(emulate_library library)
  add_emulator(${library})
  target_sources(${library} PRIVATE ${ARGN})
  target_include_directories(${library} PRIVATE include)
  target_link_libraries(${library} PRIVATE emulated_library)
endfunction()
