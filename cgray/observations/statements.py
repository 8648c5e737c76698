"""Turning IR text into inst2vec's statements. They match its vocabulary, except for pointers."""

import re

_NAME = r'(?:"[^"\n]*"|[-\w.$]+)'
_STRUCT = re.compile(rf"\n(%{_NAME}) = type (.*)")
_LOCAL = re.compile(rf"%{_NAME}")
_STRING = re.compile(r' c"[^"\n]*"')
_LEFT_OUT = (
    *(";", "!", "}", "]", "#", "$", "attributes ", "declare ", "module asm "),
    *("source_filename", "target ", "uselistorder"),
)
# A struct's text can grow exponentially with its nesting. Past this it is left opaque.
_MAX_STRUCT_CHARACTERS = 100_000

# Each rule runs once over all distinct lines. Most begin with a literal, which `re` finds quickly.
_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (rf"@{_NAME}", "<@ID>"),
        (r"metadata !\w+(?:, )?", ""),
        (r" [#!].*", ""),
        (r",\n", "\n"),
        (rf"\n{_NAME}:(?=[ \n]) *", "\n<LABEL>: "),
        (r": \n", ":\n"),
        (r"; preds = .*", lambda match: match[0].replace("<%ID>", "<LABEL>")),
        # Attributes and flags that are newer than the vocabulary.
        (
            r" (?:noundef|nneg|disjoint|samesign|nusw|immarg|writable|dead_on_\w+|allocalign|"
            r"allocptr|nofree|(?:range|captures|nofpclass|elementtype|inrange)\([^)]*\)|"
            r"initializes\(\(.*?\)\))(?=[ ,)])",
            "",
        ),
        (r"getelementptr( inbounds)? nuw", r"getelementptr\1"),
        (r"trunc(?: nuw| nsw)+", "trunc"),
        (r"ptr( nonnull| noalias)? align \d+", r"ptr\1"),
        (r" (byval|sret)\([^)]*\)", r" \1"),
        (r" poison\b", " undef"),
        (r"splat \(([^)]*)\)", lambda match: _write_lanes(match)),
        (r" -?(?:0x[HKLMR]?[\dA-F]+|\d+\.\d+(?:e[-+]?\d+)?)", " <FLOAT>"),
    )
]
_INTEGER = re.compile(r" (?<!align )(?<!\[ )-?\d+")
_INTEGER_TYPE = re.compile(r"i\d+ ")
_LANES = re.compile(r"<(\d{1,4}) x ")
_KEEP_INDICES = ("<%ID> = extractvalue", "<%ID> = insertvalue")
_KEEP_LANES = ("<%ID> = extractelement", "<%ID> = insertelement")

_TYPE_TOKENS = re.compile(r"( addrspace\(\d+\))?(\*+)|[][(){}<>]|[^][(){}<>* ]+| ")
_DECAYED = re.compile(
    r"bitcast \(ptr <@ID> to ptr\)|"
    r"getelementptr inbounds \(\[\d+ x \w+\], ptr <@ID>, i\d+ <INT>, i\d+ <INT>\)"
)
# memcpy, memmove and memset once took their alignment as an argument.
_ALIGNMENT = re.compile(r", i32 <INT>(?=, i1 false\))")
_DEDUCED = re.compile(r"\btail | (?:nonnull|nocapture|readonly|readnone|dereferenceable\(\d+\))")


def statements(ir: str) -> list[str]:
    """One statement for each line, as in CompilerGym, so labels and a switch's cases count too."""
    ir = _STRING.sub("  <STRING>", f"\n{ir}")
    if structs := _struct_bodies(ir):
        ir = _LOCAL.sub(lambda match: structs.get(match[0], "<%ID>"), _STRUCT.sub("", ir))
    else:
        ir = _LOCAL.sub("<%ID>", ir)
    lines = ir.split("\n")
    # With names gone most lines repeat, so the rest of the work is done once for each.
    distinct = [line for line in dict.fromkeys(lines) if _is_statement(line.lstrip())]
    text = "\n".join(["", *map(str.strip, distinct), ""])
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    spelling = dict(zip(distinct, map(_hide_integers, text.split("\n")[1:-1]), strict=True))
    return list(filter(None, map(spelling.get, lines)))


def erase_pointees(statement: str) -> str:
    """A statement with typed pointers, as LLVM would now write it."""
    if "*" not in statement:
        return statement
    tokens: list[str] = []
    opened: list[int] = []
    start = 0  # The index of the token where the last whole type begins.
    for match in _TYPE_TOKENS.finditer(statement):
        token = match[0]
        if match[2] and tokens and not tokens[-1].endswith((",", "=", '"')):
            space = match[1] if match[1] and match[2] == "*" else ""
            tokens[start:] = [f"ptr{space}"]
            continue
        if token in "([{<":
            # A function's type begins at its result.
            opened.append(start if token == "(" else len(tokens))
        elif token in ")]}>":
            start = opened.pop() if opened else len(tokens)
        elif token != " ":
            start = len(tokens)
        tokens.append(token)
    return _ALIGNMENT.sub("", _DECAYED.sub("<@ID>", "".join(tokens)))


def unoptimised(statement: str) -> str:
    """A statement without what passes deduce. The vocabulary was learnt from optimised code."""
    return _DEDUCED.sub("", statement)


def _is_statement(line: str) -> bool:
    if line.startswith("@") and " alias " in line:
        return False
    return bool(line) and not line.startswith(_LEFT_OUT) and "call void asm" not in line


def _write_lanes(splat: re.Match[str]) -> str:
    """Write a splat out in full. The last vector type before it gives the number of elements."""
    line = splat.string.rfind("\n", 0, splat.start())
    lanes = _LANES.findall(splat.string, line, splat.start())
    return f"<{', '.join([splat[1]] * int(lanes[-1]))}>" if lanes else splat[0]


def _hide_integers(statement: str) -> str:
    if statement.startswith(_KEEP_LANES):
        return _INTEGER_TYPE.sub("<TYP> ", statement)
    return statement if statement.startswith(_KEEP_INDICES) else _INTEGER.sub(" <INT>", statement)


def _struct_bodies(ir: str) -> dict[str, str]:
    """Each named struct, with those inside it written out."""
    pending = dict(_STRUCT.findall(ir))
    bodies: dict[str, str] = {}

    def expand(name: str) -> str:
        if name not in bodies:
            bodies[name] = "opaque"  # For a cycle, which typed pointers allow.
            body = _LOCAL.sub(lambda match: expand(match[0]), pending.get(name, "opaque"))
            if len(body) <= _MAX_STRUCT_CHARACTERS:
                bodies[name] = body
        return bodies[name]

    return {name: expand(name) for name in pending}
