/* Gathers the __shared__ variables of all kernels into one range. */
SECTIONS {
  .emulated_shared (NOLOAD) : ALIGN(128) {
    emulator_shared_begin = .;
    *(.bss.*emulated_shared*)
    emulator_shared_end = .;
  }
  /* A by-product of __launch_bounds__, which may refer to discarded copies of a template. */
  /DISCARD/ : { *(__patchable_function_entries) }
} INSERT BEFORE .bss;
