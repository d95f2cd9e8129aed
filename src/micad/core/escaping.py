"""Keeping users' text as text."""

import re


def markdown_text(text: object) -> str:
    """Return text that Markdown shows as it is, on one line, with no link, image or tag."""
    return re.sub(r"[!-/:-@\[-`{-~]", lambda mark: f"&#{ord(mark[0])};", terminal_text(text))


def terminal_text(text: object) -> str:
    """Return text on one line, with `?` for whatever could steer a terminal."""
    return "".join(each if each.isprintable() else "?" for each in " ".join(str(text).split()))
