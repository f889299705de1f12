"""Writes a GGUF file's tokenizer as transformers' files, with the runner's reading of it."""

import json
from typing import Any

import tokenizers
from tokenizers import decoders, models, normalizers, processors

from hotops.llama._gguf_tokenizer import GgufTokenizer
from hotops.llama._gguf_vocabulary import CONTROL, USER_DEFINED
from hotops.llama._gguf_words import ByteLevel, SentencePiece
from hotops.llama._settings import Settings

_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"


def tokenizer_files(settings: Settings) -> dict[str, str]:
    source = GgufTokenizer(settings)
    words, vocabulary = source._words, source._vocabulary
    texts = vocabulary.texts
    tokenizer = _byte_level(words) if isinstance(words, ByteLevel) else _pieces(words, texts)
    for marker in source._markers:
        is_special = vocabulary.kinds[vocabulary.ids[marker]] != USER_DEFINED
        strips = marker in source._stripping
        token = tokenizers.AddedToken(marker, special=is_special, normalized=False, rstrip=strips)
        tokenizer.add_tokens([token])
    start, end = source._start, source._end
    tokenizer.post_processor = processors.TemplateProcessing(
        single=[*(f"t{token}" for token in start), "$A", *(f"t{token}" for token in end)],
        special_tokens=[
            {"id": f"t{token}", "ids": [token], "tokens": [texts[token]]}
            for token in sorted({*start, *end})
        ],
    )
    config: dict[str, Any] = {"tokenizer_class": "TokenizersBackend"}
    for role in "bos", "eos":
        token_id = vocabulary.token(role)
        if token_id is not None and vocabulary.kinds[token_id] == CONTROL:
            config[f"{role}_token"] = texts[token_id]
    if template := source.template:
        sources = {"default": template.default, "tool_use": template.for_tools}
        config["chat_template"] = [{"name": name, "template": s} for name, s in sources.items()]
    return {"tokenizer.json": tokenizer.to_str(), "tokenizer_config.json": json.dumps(config)}


def _byte_level(words: ByteLevel) -> Any:
    ids = words._ids
    pairs = [pair.partition(" ")[::2] for pair in words._ranks]
    merges = [(left, right) for left, right in pairs if {left, right, left + right} <= ids.keys()]
    tokenizer = tokenizers.Tokenizer(models.BPE(ids, merges, ignore_merges=words._whole_words))
    tokenizer.pre_tokenizer, tokenizer.decoder = words._splitter, decoders.ByteLevel()
    return tokenizer


def _pieces(words: SentencePiece, texts: list[str]) -> Any:
    ids = words._ids
    merges = [
        (text[:cut], text[cut:])
        for text in sorted(ids, key=words._ranks.__getitem__)
        for cut in range(1, len(text))
        if text[:cut] in ids and text[cut:] in ids
    ]
    model = models.BPE(ids, merges, unk_token=texts[words._unknown], byte_fallback=True)
    tokenizer = tokenizers.Tokenizer(model)
    before: list[Any] = [normalizers.Replace(" ", _SPACE)]
    after: list[Any] = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    if words.adds_space:
        before.append(normalizers.Prepend(_SPACE))
        after.append(decoders.Strip(" ", 1))
    tokenizer.normalizer, tokenizer.decoder = normalizers.Sequence(before), decoders.Sequence(after)
    return tokenizer
