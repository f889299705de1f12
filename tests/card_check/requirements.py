"""The packages that a check adds to a machine's Python, which has torch and NumPy."""

# Those of pyproject.toml, and Ninja.
BUILD = [
    "scikit-build-core>=1.2",
    "nanobind>=3.1",
    "apache-tvm-ffi>=0.1.16",
    "numpy>=2",
    "tomli; python_version < '3.11'",
    "ninja",
]
CMAKE = "cmake>=3.25"  # the system's will do as well
TESTS = [
    "apache-tvm-ffi",
    "gguf>=0.17",
    "hypothesis",
    "jinja2",
    "ml_dtypes",
    "pytest>=8",
    "pytest-xdist",
]
# Without it, the tests and the benchmark of model folders are skipped.
MODEL_FOLDERS = "transformers>=5"
# Installed only where there is no torch at all.
TORCH = "torch==2.13.0"

# The modules that a test may miss, and be skipped for.
OPTIONAL_MODULES = {
    *("cupy", "jax", "scikit_build_core", "threadpoolctl"),
    *("huggingface_hub", "safetensors", "tokenizers", "transformers"),
}
