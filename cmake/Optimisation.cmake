# How far a release build optimises each target, since compiling is most of a newcomer's first wait.
# The tuned kernels, the oracle and the emulator's interpreter keep -O2.

function(attnlab_optimise level)
  foreach(target ${ARGN})
    if(TARGET ${target})
      target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:${level}>)
    endif()
  endforeach()
endfunction()

attnlab_optimise(-O1 attnlab_core attnlab_kernels)
# These spend most of a run in the libraries above.
attnlab_optimise(-Og attnlab_bench attnlab_check attnlab_serving)
attnlab_optimise(-O0 attnlab_scenarios attnlab_cli)
if(ATTNLAB_SANITIZE)
  attnlab_optimise(-Og attnlab_interpreter)
endif()

# The linker keeps the first copy of each template that it sees, so the best optimised go first.
foreach(library reference cpu_kernel core kernels serving check bench)
  list(APPEND best_first $<TARGET_OBJECTS:attnlab_${library}>)
endforeach()
target_sources(attnlab PRIVATE ${best_first})
