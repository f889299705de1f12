"""The runner's interface: checks of arguments, turns among threads, and the loop that generates."""

import dataclasses
import itertools
import operator
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextvars import ContextVar
from typing import cast

import hotops
from hotops import Tensor
from hotops._formats import BLOCKS, QUANTIZE_FORMATS
from hotops.llama._builder import Builder
from hotops.llama._cache import KvCache
from hotops.llama._checkpoint import Checkpoint
from hotops.llama._config import read_config
from hotops.llama._engine import Engine, Result
from hotops.llama._family import Family
from hotops.llama._files import WEIGHT_INDEX, WEIGHTS, ModelName, find_file, find_folder
from hotops.llama._folder_tokenizer import folder_end_tokens
from hotops.llama._gguf_config import read_gguf_config
from hotops.llama._gguf_file import GgufFile
from hotops.llama._loading import Source
from hotops.llama._names import Names
from hotops.llama._paging import pages_for
from hotops.llama._ranks import OneRank, TorchRanks
from hotops.llama._sampler import Sampler
from hotops.llama._sizes import Config
from hotops.llama._transformer import Transformer

CONFIG_FILES = ("config.json", "generation_config.json")
WEIGHT_FILES = (WEIGHTS, WEIGHT_INDEX)


class Model:
    """A Llama-family model with its buffers and KV cache. It runs one batch at a time.

    Args:
        model: A GGUF file, a Hugging Face folder, or the name of a model to download.
        device: Where the weights and buffers live.
        dtype: Of the activations. With "float32" the weights keep their stored type; with
            "bfloat16" or "float16" those that are floats are converted to it. By default it is
            "float32" on the CPU, and the checkpoint's own type on a device.
        cache_dtype: Of the KV cache, which may have 16 bits under float32 activations. By default
            it is `dtype`, but "float16" for a quantized model on the CPU, until that overflows.
        quantize: A format that `hotops.quantize` makes, to convert float weights as they load.
        tensor_parallel: Share the model among the ranks of torch.distributed, all of which must
            then make the same calls.
        max_batch: The most prompts in a batch.
        cache_tokens: The size of the KV cache, which a batch's sequences share.
        chunk_tokens: The most prompt tokens in one forward pass.
        progress: Is called with the share of the weights that has loaded, from 0 to 1.
    """

    config: Config

    def __init__(
        self,
        model: ModelName,
        *,
        device: str = "cpu",
        dtype: str | None = None,
        cache_dtype: str | None = None,
        quantize: str | None = None,
        tensor_parallel: bool = False,
        max_batch: int = 16,
        cache_tokens: int = 8192,
        chunk_tokens: int = 512,
        progress: Callable[[float], object] | None = None,
    ) -> None:
        _check_dtypes(dtype, cache_dtype)
        if quantize not in (None, *QUANTIZE_FORMATS):
            raise ValueError(f"'quantize' is {quantize!r}, expected one of {QUANTIZE_FORMATS}")
        _check_counts(max_batch=max_batch, cache_tokens=cache_tokens, chunk_tokens=chunk_tokens)
        self._max_batch = max_batch
        self._ranks = ranks = TorchRanks(device) if tensor_parallel else OneRank(device)
        family, file = read_family(model)
        source = file or Checkpoint(
            find_folder(model, WEIGHT_FILES), family.quantization, family.transposed
        )
        ends = dict.fromkeys(family.eos_tokens + (() if file else folder_end_tokens(model)))
        eos_tokens = tuple(token for token in ends if 0 <= token < family.vocab_size)
        self.config = dataclasses.replace(family, eos_tokens=eos_tokens)
        pages = min(pages_for(cache_tokens), max_batch * pages_for(family.context_length))
        rows = max(chunk_tokens, max_batch)
        names = Names(family.names, source.names, is_gguf=file is not None)
        self._dtype = dtype = dtype or _default_dtype(family, source, names, device, cache_dtype)
        self._cache = cache = KvCache(dtype, cache_dtype)
        builder = Builder(
            source, names, family, ranks, dtype, quantize, rows, pages, cache, progress
        )
        self._engine = Engine(Transformer(family, builder), ranks, max_batch, pages, chunk_tokens)
        self._turn = threading.Lock()
        self._batch_thread = 0  # that began the batch
        # asyncio.to_thread gives each job a context, so a thread's earlier jobs do not count.
        self._began_here = ContextVar("began_here", default=0)

    @property
    def lengths(self) -> tuple[int, ...]:
        """How many tokens each sequence of the batch has. An interrupted step adds none."""
        return self._engine.lengths

    @property
    def dtype(self) -> str:
        """The dtype of the activations."""
        return self._dtype

    @property
    def cache_dtype(self) -> str:
        """The dtype that the KV cache has now."""
        return self._cache.dtype

    def prefill(self, prompts: Sequence[Sequence[int]], *, reuse_cache: bool = False) -> Tensor:
        """Starts a batch, and gives each prompt's next-token logits, float32 [batch, vocab].

        With `reuse_cache`, a single prompt that follows a single sequence keeps the keys and values
        of the start that they share.
        """
        checked = self._checked_prompts(prompts)
        with self._turn:
            return cast(Tensor, self._begin_batch(checked, hotops.copy, reuse_cache))

    def decode(self, tokens: Sequence[int | None]) -> Tensor:
        """Adds a token to each sequence of the batch, and gives logits as `prefill` does.

        None leaves a sequence as it is, and its row of logits means nothing. The row is still
        computed, so that no shape changes and no operator needs a new plan.
        """
        checked = [None if token is None else self._checked_token(token) for token in tokens]
        with self._turn:
            if self._began_here.get() == threading.get_ident() != self._batch_thread:
                raise RuntimeError("another thread began a batch since this thread's prefill")
            if not (begun := len(self.lengths)) or len(checked) != begun:
                raise ValueError(f"got {len(checked)} tokens, but prefill began {begun} prompts")
            return cast(Tensor, self._engine.decode(checked, hotops.copy))

    def generate(
        self,
        prompts: Sequence[Sequence[int]],
        max_tokens: int = 256,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop_tokens: Collection[int] | None = None,
        reuse_cache: bool = False,
    ) -> Iterator[list[int | None]]:
        """Yields, step by step, the next token of each prompt, or None for one that has ended.

        A sequence ends after `max_tokens` (-1 for no limit), after one of `stop_tokens` (by default
        `config.eos_tokens`), or with the context full.

        Temperature 0 takes the likeliest token. It defaults to 1 if `top_k`, `top_p` or `seed` is
        given, and else to 0. A `top_k` of 0 or -1 cuts nothing, and a `seed` of -1 is a fresh one.
        """
        if operator.index(max_tokens) == -1:
            max_tokens = self.config.context_length
        _check_counts(max_tokens=max_tokens)
        checked = self._checked_prompts(prompts)
        sampler = Sampler(len(checked), self._ranks, temperature, top_k, top_p, seed)
        stop = self._checked_stops(stop_tokens)
        limits = [min(max_tokens, self.config.context_length - len(p) + 1) for p in checked]
        return self._steps(checked, limits, sampler, stop, reuse_cache)

    def _steps(
        self,
        prompts: list[list[int]],
        limits: list[int],
        sampler: Sampler,
        stop: frozenset[int],
        reuse: bool,
    ) -> Iterator[list[int | None]]:
        engine, ended = self._engine, list[int]()
        with self._turn:
            drawn, steps = self._begin_batch(prompts, sampler.draw, reuse), engine.steps
        for count in itertools.count(1):
            tokens: list[int | None] = [*drawn]
            for row in ended:
                tokens[row] = None
            yield tokens.copy()
            if count in limits or not stop.isdisjoint(tokens):
                for row, token in enumerate(tokens):
                    if token is not None and (token in stop or count == limits[row]):
                        ended.append(row)
                        tokens[row] = None
                if len(ended) == len(tokens):
                    return
            with self._turn:
                if engine.steps != steps:
                    raise RuntimeError("the model was used for something else in mid-generation")
                drawn, steps = engine.decode(tokens, sampler.draw), engine.steps

    def _begin_batch(
        self, prompts: list[list[int]], use: Callable[[Tensor], Result], reuse: bool
    ) -> Result:
        self._batch_thread = threading.get_ident()
        self._began_here.set(self._batch_thread)
        return self._engine.prefill(prompts, use, reuse)

    def _checked_prompts(self, prompts: Sequence[Sequence[int]]) -> list[list[int]]:
        if not 1 <= len(prompts) <= self._max_batch:
            raise ValueError(
                f"got {len(prompts)} prompts, expected 1 to 'max_batch', {self._max_batch}"
            )
        try:
            checked = [list(map(self._checked_token, prompt)) for prompt in prompts]
        except TypeError as error:
            raise TypeError(f"'prompts' must be a list of lists of token ids: {error}") from None
        if not all(checked):
            raise ValueError(f"prompt {checked.index([])} is empty, expected at least one token")
        self._engine.check_lengths(list(map(len, checked)))
        return checked

    def _checked_stops(self, tokens: Collection[int] | None) -> frozenset[int]:
        if tokens is None:
            return frozenset(self.config.eos_tokens)
        try:
            if isinstance(tokens, str | bytes):
                raise TypeError("got text")
            return frozenset(map(self._checked_token, tokens))
        except TypeError as error:
            raise TypeError(f"'stop_tokens' must be a list of token ids: {error}") from None
        except ValueError as error:
            raise ValueError(f"'stop_tokens': {error}") from None

    def _checked_token(self, token: int) -> int:
        token = operator.index(token)
        if not 0 <= token < self.config.vocab_size:
            raise ValueError(f"token {token} is outside the vocabulary of {self.config.vocab_size}")
        return token


def read_family(model: ModelName) -> tuple[Family, GgufFile | None]:
    """Refuses a model that cannot run, without downloading its weights."""
    if path := find_file(model):
        return read_gguf_config(file := GgufFile(path)), file
    return read_config(find_folder(model, CONFIG_FILES)), None


def _default_dtype(
    family: Family, source: Source, names: Names, device: str, cache_dtype: str | None
) -> str:
    """A device's tensor cores need 16 bits. The embeddings tell which kind the model has."""
    if device.startswith("cpu"):
        return "float32"
    is_in_head = family.tied_embeddings and names.has("head")
    dtype, _ = source.describe(names.of("head" if is_in_head else "embedding"))
    if dtype in BLOCKS or (dtype == "float16" and family.outgrows_float16):
        dtype = "bfloat16"
    return dtype if cache_dtype in (None, dtype) else "float32"


def _check_dtypes(dtype: str | None, cache_dtype: str | None) -> None:
    for name, given in {"dtype": dtype, "cache_dtype": cache_dtype}.items():
        if given not in (None, "float32", "bfloat16", "float16"):
            raise ValueError(f"'{name}' is {given!r}, expected 'float32', 'bfloat16' or 'float16'")
    if cache_dtype and dtype not in (None, "float32", cache_dtype):
        raise ValueError(
            f"'cache_dtype' is {cache_dtype!r}, expected None or {dtype!r} like 'dtype'"
        )


def _check_counts(**counts: int) -> None:
    for name, count in counts.items():
        if operator.index(count) < 1:
            raise ValueError(f"'{name}' is {count}, expected at least 1")
