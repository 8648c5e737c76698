"""Lists as a user types them."""

import re
from collections.abc import Iterable


def split_list(text: str) -> list[str]:
    """`a,b` or `[a,b]`. Commas inside brackets or quotes, as in a pipeline, do not split."""
    text = text.strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    items, depth = [""], 0
    for token in re.findall(r"""(?:^|(?<=,))\s*(?:"[^"]*"|'[^']*')\s*(?=,|$)|.""", text, re.DOTALL):
        depth += (token in "(<") - (token in ")>")
        if token == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += token.strip()[1:-1] if len(token) > 1 else token
    return [item.strip() for item in items if item.strip()]


def join_list(items: Iterable[str]) -> str:
    """The reverse of `split_list`."""
    quoted = []
    for item in items:
        quote = "'" if '"' in item else '"'
        plain = split_list(f"{item},x") == [item, "x"] and item[0] not in "['\""
        quoted.append(item if plain else f"{quote}{item}{quote}")
    return ",".join(quoted)
