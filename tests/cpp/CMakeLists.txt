file(GLOB tests CONFIGURE_DEPENDS *_test.cc)
foreach(source IN LISTS tests)
  cmake_path(GET source STEM name)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE hotops)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
target_sources(divisor_test PRIVATE "${PROJECT_SOURCE_DIR}/cpp/backends/simt/layout/divisor.cc")

# An outside project, built against what `cmake --install` gives.
set(prefix "${CMAKE_CURRENT_BINARY_DIR}/prefix")
if(HOTOPS_SANITIZERS)
  set(flags "-fsanitize=${HOTOPS_SANITIZERS}")
endif()
add_test(NAME install COMMAND "${CMAKE_COMMAND}" --install "${PROJECT_BINARY_DIR}" --prefix "${prefix}")
add_test(NAME consumer
         COMMAND "${CMAKE_CTEST_COMMAND}"
                 --build-and-test "${PROJECT_SOURCE_DIR}/tests/consumer" consumer
                 --build-generator "${CMAKE_GENERATOR}"
                 --build-options --fresh "-DCMAKE_PREFIX_PATH=${prefix}" "-DCMAKE_CXX_FLAGS=${flags}"
                                 "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}"
                 --test-command consumer)
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(consumer PROPERTIES FIXTURES_REQUIRED installed)
