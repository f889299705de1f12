file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(_bench_native ${sources})
target_link_libraries(_bench_native PRIVATE hotops)
install(TARGETS _bench_native RUNTIME DESTINATION hotops)
