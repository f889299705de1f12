hotops_backend_sources(sources cpu)

set(per_isa_sources ${sources})
list(FILTER per_isa_sources INCLUDE REGEX "\\.isa\\.cc$")
list(FILTER sources EXCLUDE REGEX "\\.isa\\.cc$")
target_sources(hotops PRIVATE ${sources})

# These are bound by long chains of instructions, which GCC only interleaves when asked.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT HOTOPS_SANITIZERS)
  set_source_files_properties(kernels/formula.isa.cc kernels/softmax.isa.cc sampling/passes.isa.cc
                              PROPERTIES COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure")
endif()

function(hotops_add_isa isa)
  add_library(hotops_${isa} OBJECT ${per_isa_sources})
  target_compile_options(hotops_${isa} PRIVATE -fvisibility=hidden ${ARGN})
  target_compile_definitions(hotops_${isa} PRIVATE HOTOPS_ISA=${isa}
                             HOTOPS_ISA_HEADER="backends/cpu/simd/${isa}.h")
  target_link_libraries(hotops_${isa} PRIVATE hotops_headers)
  target_sources(hotops PRIVATE $<TARGET_OBJECTS:hotops_${isa}>)
endfunction()

hotops_add_isa(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c -mbmi2)
  hotops_add_isa(avx2 ${avx2})
  hotops_add_isa(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Here GCC interleaves unasked, which spills the sums of tiles that fill the registers.
  hotops_add_isa(neon $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()
