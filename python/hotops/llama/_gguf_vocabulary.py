"""A GGUF file's tokens: their texts and types, and which of them end a reply.

Converters often mistype the markers, and a file has room for few end tokens. So llama.cpp also
knows markers by their text, and these rules follow it.
"""

from typing import Any

from hotops.llama._settings import Settings

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)

_BAR, _SPACE = "\N{FULLWIDTH VERTICAL LINE}", "\N{LOWER ONE EIGHTH BLOCK}"


def _deepseek(words: str) -> str:
    return f"<{_BAR}{words.replace(' ', _SPACE)}{_BAR}>"


_ENDS = [
    *("</s>", "<eos>", "<EOT>", "_<EOT>", "[EOS]", "[EOT]", "[e~[", "<turn|>", "<end_of_turn>"),
    *("<end_of_utterance>", "<|endoftext|>", "<|end_of_text|>", "<|end|>", "<|eot|>"),
    *("<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|ifm|im_end|>", "<|return|>", "<|call|>"),
    *("<|calls|>", "<|flush|>", "<|tool_response>", _deepseek("end of sentence")),
]
# The markers for filling in code. Each list serves where the file names no token for the role.
_CODE_ENDS = {
    "fim_pad": ["<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"],
    "fim_rep": ["<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"],
    "fim_sep": ["<|file_sep|>"],
}
_CODE_PARTS = {
    f"fim_{part[:3]}": [
        *(form.format(part) for form in ["<|fim_{}|>", "<fim-{}>", "<fim_{}>", "<|code_{}|>"]),
        *(f"<|{part}|>", f"<{part[:3].upper()}>", f"{_SPACE}<{part[:3].upper()}>"),
        _deepseek(f"fim {deepseek_name}"),
    ]
    for part, deepseek_name in {"prefix": "begin", "suffix": "hole", "middle": "end"}.items()
}
# In the Harmony format these frame the parts of a reply, and are shown.
_SHOWN = ["<|channel|>", "<|message|>", "<|start|>", "<|constrain|>"]
_SENTENCEPIECE_DEFAULTS = {"unknown": 0, "bos": 1, "eos": 2}


class Vocabulary:
    def __init__(self, file_settings: Settings) -> None:
        self.settings = file_settings._replace(prefix="tokenizer.ggml.")
        self.texts: list[str] = self.listed("tokens", str)
        self.kinds: list[int] = self.for_each_token("token_type", NORMAL, int)
        self.ids = {text: token for token, text in enumerate(self.texts)}
        self.end_tokens = self._find_markers()

    def listed(self, name: str, *item_types: type) -> list[Any]:
        items = self.settings.get(name, [])
        if not isinstance(items, list) or (items and type(items[0]) not in item_types):
            raise self.settings.refusal(name, f"a list of {item_types[0].__name__}")
        return items

    def for_each_token(self, name: str, default: object, *item_types: type) -> list[Any]:
        items = self.listed(name, *item_types) or [default] * len(self.texts)
        if len(items) < len(self.texts):
            raise self.settings.refusal(name, f"an item for each of {len(self.texts)} tokens")
        return items[: len(self.texts)]

    def token(self, role: str) -> int | None:
        is_sentencepiece = self.settings.get("model") == "llama"
        default = _SENTENCEPIECE_DEFAULTS.get(role) if is_sentencepiece else None
        for token in self.settings.get(f"{role}_token_id"), default:
            if type(token) is int and 0 <= token < len(self.texts):
                return token
        return None

    def _find_markers(self) -> tuple[int, ...]:
        """Corrects their types, and gives those that end a reply."""
        ends = self._spelt(_ENDS)
        # Qwen has an ordinary word "</s>", as in HTML, at which llama.cpp would cut a reply.
        ends = [t for t in ends if self.texts[t] != "</s>" or self.kinds[t] != NORMAL]
        parts: list[int] = []
        for found, roles in (ends, _CODE_ENDS), (parts, _CODE_PARTS):
            for role, texts in roles.items():
                if self.token(role) is None:
                    found += self._spelt(texts)[:1]
        for token in ends + parts:
            self.kinds[token] = CONTROL

        shown = self._spelt(_SHOWN)
        if self._spelt(["<|call|>", "<|calls|>"]) and self._spelt(["<|return|>", "<|flush|>"]):
            shown += self._spelt(["<|end|>"])  # there it ends only a part
        for token in shown:
            self.kinds[token] = USER_DEFINED

        named: list[int] = []
        for role in "eos", "eot", "eom", *_CODE_ENDS:
            known = self.token(role)  # a file without a vocabulary may still name its ends
            named += self.settings.tokens(f"{role}_token_id") if known is None else [known]
        return tuple(token for token in dict.fromkeys(named + ends) if token not in shown)

    def _spelt(self, texts: list[str]) -> list[int]:
        return [self.ids[text] for text in texts if text in self.ids]
