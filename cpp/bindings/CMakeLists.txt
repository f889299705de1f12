hotops_find_python_package(nanobind_folder nanobind nanobind)
hotops_find_python_package(numpy_folder numpy "numpy>=2")
find_package(nanobind CONFIG REQUIRED PATHS "${nanobind_folder}/cmake" NO_DEFAULT_PATH)
# An isolated build has its requirements in a new folder each time.
unset(nanobind_DIR CACHE)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS ${sources} "${hotops_generated}/bindings.cc")
target_link_libraries(_native PRIVATE hotops)
target_include_directories(_native SYSTEM PRIVATE "${numpy_folder}/_core/include")
target_compile_definitions(_native PRIVATE HOTOPS_VERSION="${PROJECT_VERSION}")

# GCC clears small structs with `rep stos`, which takes longer to start than memset to finish.
check_cxx_compiler_flag(-mstringop-strategy=libcall HOTOPS_HAS_STRINGOP_STRATEGY)
if(HOTOPS_HAS_STRINGOP_STRATEGY)
  target_compile_options(_native PRIVATE -mstringop-strategy=libcall)
endif()

# nanobind and its hash map are linked in, so their licences ship too.
file(GLOB nanobind_licence "${nanobind_folder}-*.dist-info/licenses/LICENSE")
install(FILES ${nanobind_licence} DESTINATION hotops/licenses RENAME nanobind.txt)
file(READ "${nanobind_folder}/ext/robin_map/include/tsl/robin_map.h" header LIMIT 4096)
string(REGEX MATCH "^/\\*.* SOFTWARE\\.\n \\*/\n" notice "${header}")
file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/robin_map.txt" "${notice}")
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/robin_map.txt" DESTINATION hotops/licenses)

install(TARGETS _native LIBRARY DESTINATION hotops)
install(DIRECTORY "${hotops_generated}/python/hotops" DESTINATION .)
