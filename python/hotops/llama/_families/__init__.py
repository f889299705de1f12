"""One file for each family of models."""

from hotops.llama._families import llama, mistral, mixtral, qwen2, qwen3

FAMILIES = [llama.Llama, mistral.Mistral, mixtral.Mixtral, qwen2.Qwen2, qwen3.Qwen3]
