"""The engine: chunked prefill, batched decode, and the loop that generates."""

import itertools
import operator
from collections.abc import Collection, Iterator, Sequence

import hotops
from hotops import Tensor
from hotops._formats import QUANTIZE_FORMATS
from hotops.llama._checkpoint import Checkpoint
from hotops.llama._config import Config, read_config
from hotops.llama._files import WEIGHT_INDEX, WEIGHTS, ModelName, find_file, find_folder
from hotops.llama._gguf_config import read_gguf_config
from hotops.llama._gguf_file import GgufFile
from hotops.llama._loading import Source
from hotops.llama._paging import PagedBatch, pages_for
from hotops.llama._ranks import OneRank, TorchRanks
from hotops.llama._recording import RecordedStep
from hotops.llama._sampler import Sampler, choose_sampling
from hotops.llama._transformer import AddUp, Transformer
from hotops.llama._weights import load_weights

CONFIG_FILES = ("config.json", "generation_config.json")
WEIGHT_FILES = (WEIGHTS, WEIGHT_INDEX)

_MOST_RECORDED_STEPS = 16


class Model:
    """A Llama-family model with its buffers and KV cache. It runs one batch at a time.

    Args:
        model: A GGUF file, a Hugging Face folder, or the name of a model to download.
        device: Where the weights and buffers live.
        dtype: Of the activations and the KV cache. With "float32" the weights stay as they are
            stored; with "bfloat16" or "float16" those that are floats are converted to it.
        quantize: "q8_0" or "q4_0", to convert float weights as they are loaded.
        tensor_parallel: Share the model among the ranks of torch.distributed, all of which must
            then make the same calls.
        max_batch: The most prompts in a batch.
        cache_tokens: The size of the KV cache, which a batch's sequences share.
        chunk_tokens: The most prompt tokens in one forward pass.
    """

    config: Config

    def __init__(
        self,
        model: ModelName,
        *,
        device: str = "cpu",
        dtype: str = "float32",
        quantize: str | None = None,
        tensor_parallel: bool = False,
        max_batch: int = 16,
        cache_tokens: int = 8192,
        chunk_tokens: int = 512,
    ) -> None:
        if dtype not in ("float32", "bfloat16", "float16"):
            raise ValueError(f"'dtype' is {dtype!r}, expected 'float32', 'bfloat16' or 'float16'")
        if quantize not in (None, *QUANTIZE_FORMATS):
            raise ValueError(f"'quantize' is {quantize!r}, expected None, 'q8_0' or 'q4_0'")
        _check_counts(max_batch=max_batch, cache_tokens=cache_tokens, chunk_tokens=chunk_tokens)
        self._max_batch, self._chunk_tokens = max_batch, chunk_tokens
        self._ranks = ranks = TorchRanks(device) if tensor_parallel else OneRank(device)
        config, source = _open(model)
        self.config, device = config, ranks.device
        pages = min(pages_for(cache_tokens), max_batch * pages_for(config.context_length))
        max_rows = max(chunk_tokens, max_batch)
        self._batch = PagedBatch(pages, max_batch, max_rows, device)
        weights = load_weights(source, config, dtype, quantize, ranks)
        self._transformer = Transformer(config, weights, pages, max_rows, dtype, device)

        # Logits are float32 whatever the activations are: in 16 bits, the best two often tie.
        self._last_states = hotops.empty((max_batch, config.hidden_size), "float32", device)
        logits = hotops.empty((max_batch, config.vocab_size), "float32", device)
        self._logits = [logits[:size] for size in range(max_batch + 1)]
        self._recorded: dict[tuple[int, int], RecordedStep] = {}
        self._step: RecordedStep
        self._routine_steps = 0  # for how many more tokens replaying `_step` is all there is to do
        self._calls = 0

    def prefill(self, prompts: Sequence[Sequence[int]]) -> Tensor:
        """Starts a batch, and gives each prompt's next-token logits, float32 [batch, vocab].

        The next call overwrites the result.
        """
        waiting = self._checked_prompts(prompts)
        self._calls += 1
        self._routine_steps = 0
        self._batch.restart(len(waiting))
        done, add_up = 0, self._ranks.add_up
        while done < len(waiting):
            pieces, room = [], self._chunk_tokens
            for tokens in waiting:
                pieces.append(tokens[:room])
                del tokens[:room]
                room -= len(pieces[-1])
            step = self._batch.append_pieces(pieces, [not tokens for tokens in waiting])
            states = self._transformer.forward(step, add_up)
            hotops.copy(states, self._last_states[done : done + len(states)])
            done += len(states)
        self._transformer.write_logits(self._last_states[:done], self._logits[done], add_up)
        return self._logits[done]

    def decode(self, tokens: Sequence[int | None]) -> Tensor:
        """Adds a token to each sequence of the batch, and gives logits as `prefill` does.

        None leaves a sequence as it is, and its row of logits means nothing. The row is still
        computed, so that no shape changes and no operator needs a new plan.
        """
        lengths = self._batch.lengths
        if not lengths or len(tokens) != len(lengths):
            raise ValueError(f"got {len(tokens)} tokens, but prefill began {len(lengths)} prompts")
        return self._decode([None if t is None else self._checked_token(t) for t in tokens])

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
    ) -> Iterator[list[int | None]]:
        """Yields, step by step, the next token of each prompt, or None for one that has ended.

        A sequence ends after `max_tokens`, after one of `stop_tokens` (by default
        `config.eos_tokens`), or with the context full.

        Temperature 0 takes the likeliest token. It defaults to 1 if `top_k`, `top_p` or `seed` is
        given, and else to 0. A `top_k` of 0 or -1 cuts nothing, and a `seed` of -1 is a fresh one.
        """
        _check_counts(max_tokens=max_tokens)
        prompts = self._checked_prompts(prompts)
        sampling = choose_sampling(temperature, top_k, top_p, seed, self.config.vocab_size)
        sampler = Sampler(len(prompts), sampling, self._ranks)
        stop = self._checked_stops(stop_tokens)
        limits = [min(max_tokens, self.config.context_length - len(p) + 1) for p in prompts]
        return self._steps(prompts, limits, sampler, stop)

    def _steps(
        self,
        prompts: Sequence[Sequence[int]],
        limits: list[int],
        sampler: Sampler,
        stop: frozenset[int],
    ) -> Iterator[list[int | None]]:
        # A step pushes the interpreter out of the caches, so the usual path runs little Python.
        logits, ended = self.prefill(prompts), list[int]()
        for count in itertools.count(1):
            tokens: list[int | None] = [*sampler.draw(logits)]
            for row in ended:
                tokens[row] = None
            calls = self._calls
            yield tokens.copy()
            if count in limits or not stop.isdisjoint(tokens):
                for row, token in enumerate(tokens):
                    if token is not None and (token in stop or count == limits[row]):
                        ended.append(row)
                        tokens[row] = None
                if len(ended) == len(tokens):
                    return
            if self._calls != calls:
                raise RuntimeError("the model was used for something else in mid-generation")
            logits = self._decode(tokens)

    def _decode(self, tokens: list[int | None]) -> Tensor:
        if self._routine_steps:
            self._routine_steps -= 1
            self._calls += 1
            self._batch.append_tokens(tokens)
            self._step.replay()
        else:
            self._decode_with_checks(tokens)
        return self._logits[len(tokens)]

    def _decode_with_checks(self, tokens: list[int | None]) -> None:
        """For a step that may need a page or another recording, or pass the context's end."""
        batch, recorded = self._batch, self._recorded
        lengths = [n + (t is not None) for n, t in zip(batch.lengths, tokens, strict=True)]
        self._check_lengths(lengths)
        self._calls += 1
        batch.append_tokens(tokens)
        if (shape := batch.decode_shape()) in recorded:
            recorded[shape].replay()
        else:
            if len(recorded) == _MOST_RECORDED_STEPS:
                del recorded[next(iter(recorded))]
            recorded[shape] = RecordedStep(self._run_decode_step, self._ranks.add_up)
        self._step = recorded[shape]
        self._routine_steps = min(batch.room_in_pages(), self.config.context_length - max(lengths))

    def _run_decode_step(self, add_up: AddUp) -> None:
        states = self._transformer.forward(self._batch.decode_step(), add_up)
        self._transformer.write_logits(states, self._logits[len(states)], add_up)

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
        self._check_lengths(list(map(len, checked)))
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

    def _check_lengths(self, lengths: list[int]) -> None:
        longest = max(lengths)
        if longest > self.config.context_length:
            raise ValueError(
                f"prompt {lengths.index(longest)} comes to {longest} tokens, past the model's "
                f"context length of {self.config.context_length}"
            )
        self._batch.check_room(lengths)


def check_supported(model: ModelName) -> None:
    if path := find_file(model):
        read_gguf_config(GgufFile(path))
    else:
        read_config(find_folder(model, CONFIG_FILES))


def _open(model: ModelName) -> tuple[Config, Source]:
    if path := find_file(model):
        file = GgufFile(path)
        return read_gguf_config(file), file
    # The small files come first, so that a model that cannot run is not downloaded.
    config = read_config(find_folder(model, CONFIG_FILES))
    return config, Checkpoint(find_folder(model, WEIGHT_FILES))


def _check_counts(**counts: int) -> None:
    for name, count in counts.items():
        if operator.index(count) < 1:
            raise ValueError(f"'{name}' is {count}, expected at least 1")
