"""`bench calls`, `cache`, `replay` and `kernels` on the CPU."""
