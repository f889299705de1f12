"""`bench model` and `bench patch`: whole models on the CPU."""
