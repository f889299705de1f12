"""What `bench kernels` times. Each workload is built inside the process of one library."""
