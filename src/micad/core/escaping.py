"""Escaping users' text, so that neither Markdown nor a terminal takes it for a command."""

import re

_ASCII_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


def markdown_text(text: object) -> str:
    """Return text that Markdown shows as it is, on one line, with no link, image or tag."""
    return _ASCII_PUNCTUATION.sub(lambda match: f"&#{ord(match[0])};", terminal_text(text))


def terminal_text(text: object) -> str:
    """Return text on one line, with `?` in place of each character that is not printable."""
    one_line = " ".join(str(text).split())
    return "".join(character if character.isprintable() else "?" for character in one_line)
