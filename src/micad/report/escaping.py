"""Keeping users' text as text."""

import re


def markdown_text(text: object) -> str:
    """Return text that Markdown shows as it is, on one line, with no link, image or tag."""
    return re.sub(
        r"[!-/:-@\[-`{-~]", lambda mark: f"&#{ord(mark[0])};", " ".join(str(text).split())
    )
