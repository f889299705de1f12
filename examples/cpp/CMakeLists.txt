cmake_minimum_required(VERSION 3.25)
project(hotops_example LANGUAGES CXX)

find_package(hotops 0.1 CONFIG REQUIRED)

add_library(layer SHARED layer.cc)
target_include_directories(layer PUBLIC .)
target_link_libraries(layer PUBLIC hotops::hotops)

add_executable(example main.cc)
target_link_libraries(example PRIVATE layer)
