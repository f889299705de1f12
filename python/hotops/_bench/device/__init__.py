"""The benchmarks that run on an accelerator."""
