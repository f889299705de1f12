"""`bench calls`, `cache`, `replay`, `kernels` and `packed` on the CPU."""
