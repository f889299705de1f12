include(CheckCXXCompilerFlag)
include(CheckCXXSourceCompiles)

# Asked of the compiler, since a new Clang may come with an old library.
check_cxx_source_compiles("
  #include <bit>
  enum class Kind { kOne };
  int main() { using enum Kind; return std::bit_cast<int>(kOne); }" HOTOPS_HAS_CXX20)
if(NOT HOTOPS_HAS_CXX20)
  unset(HOTOPS_HAS_CXX20 CACHE)
  message(FATAL_ERROR "hotops needs the C++20 of GCC 11 or later, which ${CMAKE_CXX_COMPILER} "
                      "${CMAKE_CXX_COMPILER_VERSION} lacks: set CXX to a newer compiler.")
endif()

# The kernels are unrolled by hand, so -O3 only adds size and time.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# The source says where operations fuse, so that a result does not depend on the optimiser.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-ffp-contract=off;-fno-math-errno;-fno-plt>")

# Makes the thread's plan cache cheaper to find from a shared library.
check_cxx_compiler_flag(-mtls-dialect=gnu2 HOTOPS_HAS_TLS_DESCRIPTORS)
if(HOTOPS_HAS_TLS_DESCRIPTORS AND NOT HOTOPS_SANITIZERS)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-mtls-dialect=gnu2>)
endif()

if(HOTOPS_SANITIZERS)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=${HOTOPS_SANITIZERS} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${HOTOPS_SANITIZERS})
endif()
