"""A small Llama runner, written on hotops's public operators as an example of an engine.

    tokenizer = Tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")
    model = Model("HuggingFaceTB/SmolLM2-135M-Instruct")
    prompt = tokenizer.encode_chat([{"role": "user", "content": "What is a tensor?"}])
    for text in tokenizer.stream(step[0] for step in model.generate([prompt])):
        print(text, end="")

Start reading at `_families/llama.py` and the parts it imports, then `_engine.py`, which
batches, and `_model.py`, which generates.
"""

from hotops.llama._files import CheckpointError
from hotops.llama._model import Model
from hotops.llama._sizes import Config
from hotops.llama._tokenizer import Tokenizer

__all__ = ["CheckpointError", "Config", "Model", "Tokenizer"]
