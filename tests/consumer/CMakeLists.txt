# The C++ example, and checks of the rest of the interface. Both see only what was installed.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

add_compile_options(-Wall -Wextra -Werror)
add_subdirectory(../../examples/cpp example)

add_executable(consumer main.cc)
target_link_libraries(consumer PRIVATE layer)
