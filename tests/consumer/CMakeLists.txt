# A project outside hotops' own build, which sees only what was installed.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(hotops 0.1 CONFIG REQUIRED)

add_library(layer SHARED layer.cc)
target_link_libraries(layer PUBLIC hotops::hotops)
target_compile_options(layer PUBLIC -Wall -Wextra -Werror)

add_executable(consumer main.cc)
target_link_libraries(consumer PRIVATE layer)
