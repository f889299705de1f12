"""The ways in which vocabularies spell bytes."""

import re

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_UNPRINTABLE = sorted(set(range(256)) - set(_PRINTABLE))
_BYTE_OF_GLYPH = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + index): byte for index, byte in enumerate(_UNPRINTABLE)
}
_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")


def from_glyphs(text: str) -> bytes:
    """Reads a token of a byte-level vocabulary, which has a printable glyph for each byte."""
    try:
        return bytes(_BYTE_OF_GLYPH[glyph] for glyph in text)
    except KeyError:
        return text.encode()


def from_byte_token(text: str) -> bytes | None:
    """Reads SentencePiece's "<0x0A>"."""
    match = _BYTE_TOKEN.fullmatch(text)
    return bytes.fromhex(match[1]) if match else None
