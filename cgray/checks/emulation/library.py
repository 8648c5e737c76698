"""The functions that compilers know, and may add, drop, move or exchange for one another.

A signature is a result, a colon and the parameters, in the letters of `_types`. A `.` stands for
further arguments.
"""

import ctypes
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from cgray.checks.emulation.tables import Kind, Trait
from cgray.checks.emulation.tables import Operation as Op
from cgray.checks.emulation.types import RAW, Parameter, Prototype, Type, pointer, scalar


class Function(NamedTuple):
    operation: Op
    signature: str = "v:"
    detail: int = 0
    """What the operation varies: which end of a copy it returns, for one. See `library.c`."""


_Row = tuple[str, Op, str, int]

_MEMORY: tuple[_Row, ...] = (
    ("memcpy __memcpy_chk __aeabi_memcpy __aeabi_memcpy4 __aeabi_memcpy8", Op.COPY, "p:ppz", 0),
    ("mempcpy __mempcpy_chk", Op.COPY, "p:ppz", 1),
    (
        "memmove __memmove_chk __aeabi_memmove __aeabi_memmove4 __aeabi_memmove8",
        Op.MOVE,
        "p:ppz",
        0,
    ),
    ("bcopy", Op.MOVE, "v:ppz", 1),
    ("memset __memset_chk", Op.FILL, "p:piz", 2),
    ("__aeabi_memset __aeabi_memset4 __aeabi_memset8", Op.FILL, "v:pzi", 1),
    ("bzero __aeabi_memclr __aeabi_memclr4 __aeabi_memclr8", Op.FILL, "v:pz", 1),
    ("memcmp bcmp", Op.COMPARE_BYTES, "i:ppz", 0),
    ("strcmp", Op.COMPARE_STRINGS, "i:pp", 0),
    ("strncmp", Op.COMPARE_STRINGS, "i:ppz", 0),
    ("strcasecmp", Op.COMPARE_STRINGS, "i:pp", 1),
    ("strncasecmp", Op.COMPARE_STRINGS, "i:ppz", 1),
    ("strlen", Op.LENGTH, "z:p", 0),
    ("wcslen", Op.LENGTH, "z:p", 4),
    ("strnlen", Op.LENGTH, "z:pz", 0),
    ("memchr", Op.FIND_BYTE, "p:piz", 0),
    ("memrchr", Op.FIND_BYTE, "p:piz", 1),
    ("strchr index", Op.FIND_CHARACTER, "p:pi", 0),
    ("strrchr rindex", Op.FIND_CHARACTER, "p:pi", 1),
    ("strstr", Op.FIND_STRING, "p:pp", 0),
    ("strspn", Op.SPAN, "z:pp", 0),
    ("strcspn", Op.SPAN, "z:pp", 1),
    ("strpbrk", Op.SPAN, "p:pp", 2),
    ("strcpy __strcpy_chk", Op.COPY_STRING, "p:pp", 0),
    ("stpcpy __stpcpy_chk", Op.COPY_STRING, "p:pp", 1),
    ("strncpy __strncpy_chk", Op.COPY_STRING, "p:ppz", 0),
    ("stpncpy", Op.COPY_STRING, "p:ppz", 1),
    ("strcat __strcat_chk", Op.APPEND, "p:pp", 0),
    ("strncat __strncat_chk", Op.APPEND, "p:ppz", 0),
    ("strdup", Op.DUPLICATE, "p:p", 0),
    ("strndup", Op.DUPLICATE, "p:pz", 0),
    ("malloc _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t", Op.ALLOCATE, "p:z", 0),
    ("_ZnwjRKSt9nothrow_t _ZnajRKSt9nothrow_t", Op.ALLOCATE, "p:z", 0),
    ("_Znwm _Znam _Znwj _Znaj __cxa_allocate_exception", Op.ALLOCATE, "p:z", 1),
    ("calloc", Op.ALLOCATE, "p:zz", 0),
    ("realloc", Op.REALLOCATE, "p:pz", 0),
    ("free _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvj _ZdaPvj", Op.FREE, "v:p", 0),
    ("_ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t", Op.FREE, "v:p", 0),
)
_OUTPUT: tuple[_Row, ...] = (
    ("printf iprintf", Op.PRINT, "i:p.", 0),
    ("__printf_chk", Op.PRINT, "i:ip.", 0),
    ("fprintf fiprintf", Op.PRINT, "i:pp.", 1),
    ("__fprintf_chk", Op.PRINT, "i:pip.", 1),
    ("sprintf siprintf", Op.FORMAT, "i:pp.", 0),
    ("__sprintf_chk", Op.FORMAT, "i:pizp.", 0),
    ("snprintf sniprintf", Op.FORMAT, "i:pzp.", 1),
    ("__snprintf_chk", Op.FORMAT, "i:pzizp.", 1),
    ("puts", Op.PUT_STRING, "i:p", 0),
    ("fputs", Op.PUT_STRING, "i:pp", 0),
    ("putchar", Op.PUT_CHARACTER, "i:i", 0),
    ("fputc putc", Op.PUT_CHARACTER, "i:ip", 0),
    ("fwrite", Op.WRITE, "z:pzzp", 0),
)
_RUNTIME: tuple[_Row, ...] = (
    ("__stack_chk_fail _ZSt9terminatev", Op.ABORT, "v:", 0),
    ("abort __assert_fail __assert_func __assert", Op.LEAVE, "v:", 0),
    ("exit _exit _Exit quick_exit", Op.LEAVE, "v:i", 0),
    ("longjmp _longjmp siglongjmp __longjmp_chk", Op.LEAVE, "v:pi", 0),
    ("__cxa_throw", Op.LEAVE, "v:pp", 0),
    ("_Unwind_Resume __cxa_end_cleanup __cxa_rethrow", Op.LEAVE, "v:", 0),
    ("setjmp _setjmp __sigsetjmp __cxa_atexit __aeabi_atexit", Op.CONSTANT, "i:", 0),
    ("__cxa_guard_acquire", Op.GUARD, "i:p", 0),
    ("__cxa_guard_release", Op.GUARD, "v:p", 1),
    ("__aeabi_read_tp", Op.THREAD_POINTER, "p:", 0),
    ("__tls_get_addr", Op.LOAD, "p:p", 0),
    ("__errno_location __errno __getreent __locale_ctype_ptr pthread_self", Op.PURE, "r:", 0),
    ("__ctype_b_loc __ctype_tolower_loc __ctype_toupper_loc", Op.PURE, "R:", 0),
    ("isalnum isalpha isblank iscntrl isgraph isprint ispunct isspace isxdigit", Op.PURE, "i:i", 0),
    ("atoi", Op.PURE, "i:s", 0),
    ("atol", Op.PURE, "l:s", 0),
    ("atoll", Op.PURE, "q:s", 0),
    ("atof", Op.PURE, "d:s", 0),
    ("getenv", Op.PURE, "s:s", 0),
    ("strcoll", Op.PURE, "i:ss", 0),
    ("tolower", Op.CHANGE_CASE, "i:i", ord("A")),
    ("toupper", Op.CHANGE_CASE, "i:i", ord("a")),
    ("isdigit", Op.IN_RANGE, "i:i", ord("0") << 8 | 10),
    ("isupper", Op.IN_RANGE, "i:i", ord("A") << 8 | 26),
    ("islower", Op.IN_RANGE, "i:i", ord("a") << 8 | 26),
    ("isascii", Op.IN_RANGE, "i:i", 128),
    ("abs", Op.ABSOLUTE, "i:i", 0),
    ("labs", Op.ABSOLUTE, "l:l", 0),
    ("llabs imaxabs", Op.ABSOLUTE, "q:q", 0),
    ("ffs", Op.FIRST_SET, "i:u", 0),
    ("htonl ntohl", Op.SWAP_BYTES, "u:u", 0),
    ("htons ntohs", Op.SWAP_BYTES, "h:h", 0),
    ("__gnu_thumb1_case_uqi", Op.SWITCH, "v:i", 1),
    ("__gnu_thumb1_case_sqi", Op.SWITCH, "v:i", -1),
    ("__gnu_thumb1_case_uhi", Op.SWITCH, "v:i", 2),
    ("__gnu_thumb1_case_shi", Op.SWITCH, "v:i", -2),
    ("__gnu_thumb1_case_si", Op.SWITCH, "v:i", 4),
)
_MATHS = {
    "x:x": "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp10 exp2 expm1 fabs "
    "floor log log10 log1p log2 nearbyint rint round sin sinh sqrt tan tanh tgamma trunc",
    "x:xx": "atan2 copysign fdim fmax fmin fmod hypot pow remainder",
    "x:xxx": "fma",
}
# A comparison's answers for less, equal, greater and unordered.
_GCC_ORDERS = {"eq ne lt le cmp": (-1, 0, 1, 1), "gt ge": (-1, 0, 1, -1), "unord": (0, 0, 0, 1)}
_ARM_ORDERS = {"eq": (0, 1, 0, 0), "lt": (1, 0, 0, 0), "le": (1, 1, 0, 0)}
_ARM_ORDERS |= {"ge": (0, 1, 1, 0), "gt": (0, 0, 1, 0), "un": (0, 0, 0, 1)}

_OTHER_HELPER = re.compile(
    r"__(aeabi|gnu|aarch64|atomic|sync)_.*|__[a-z]+[hsdtx][ifc]\d|__(fix|float|extend|trunc)[a-z]+\d?"
    r"|_?_?(mcount|fentry|cyg_profile_func|asan|tsan|msan|ubsan|gcov|llvm)(_.*)?|v?fork|alloca"
)
_INLINED_AT_SOME_LEVELS = re.compile(
    r"_Z(NK?)?S[tasbdio].*|_ZNK?9__gnu_cxx.*|__ctype_to.*|to(lower|upper)|ato(i|l|ll|f)|strto(l|ll|d)"
    r"|bsearch|vf?printf|getc(har)?|\w+_unlocked|__(uflow|overflow|getdelim)|getline"
)


def find(name: str) -> Function | None:
    return _functions().get(name) or (
        Function(Op.UNKNOWN) if _OTHER_HELPER.fullmatch(name) else None
    )


def may_be_inlined(name: str) -> bool:
    """Whether headers give a body for it, which one build may use while another makes the call."""
    return bool(_INLINED_AT_SOME_LEVELS.fullmatch(name))


@functools.cache
def prototype(signature: str, word: int) -> Prototype:
    result, _, letters = signature.partition(":")
    types = _types(word)
    parameters = tuple(Parameter("", types[x]) for x in letters.removesuffix("."))
    return Prototype(types[result], parameters, letters.endswith("."))


@functools.cache
def _types(word: int) -> dict[str, Type]:
    signed = {"i": 4, "l": word, "q": 8}
    unsigned = {"h": 2, "u": 4, "z": word, "Q": 8}
    never_null = pointer(RAW, word, Trait.NOT_NULL)
    return {
        **{letter: scalar(Kind.SIGNED, size) for letter, size in signed.items()},
        **{letter: scalar(Kind.UNSIGNED, size) for letter, size in unsigned.items()},
        "f": scalar(Kind.FLOAT, 4),
        "d": scalar(Kind.FLOAT, 8),
        "v": RAW,
        "p": pointer(RAW, word),
        "r": never_null,
        "R": pointer(never_null.having(Trait.CONST), word, Trait.NOT_NULL),
        "s": pointer(scalar(Kind.UNSIGNED, 1).having(Trait.CONST), word),
        "QQ": Type(Kind.ARRAY, 16, find_target=lambda: scalar(Kind.UNSIGNED, 8), alignment=8),
    }


@functools.cache
def _functions() -> dict[str, Function]:
    rows = (*_MEMORY, *_OUTPUT, *_RUNTIME, *_integer_helpers(), *_float_helpers(), *_mathematics())
    return {name: Function(*rest) for names, *rest in rows for name in names.split()}  # type: ignore[arg-type]


def _packed(answers: tuple[int, ...]) -> int:
    return int.from_bytes(bytes(x % 256 for x in answers), "little")


def _integer_helpers() -> Iterator[_Row]:
    for mode, s, u in (("si", "i", "u"), ("di", "q", "Q")):
        yield f"__mul{mode}3", Op.MULTIPLY, f"{u}:{u}{u}", 0
        for prefix, x in (("", s), ("u", u)):
            yield f"__{prefix}div{mode}3", Op.DIVIDE, f"{x}:{x}{x}", 0
            yield f"__{prefix}mod{mode}3", Op.REMAINDER, f"{x}:{x}{x}", 0
        yield f"__clz{mode}2", Op.LEADING_ZEROS, f"i:{u}", 0
        yield f"__ctz{mode}2", Op.TRAILING_ZEROS, f"i:{u}", 0
        yield f"__ffs{mode}2", Op.FIRST_SET, f"i:{u}", 0
        yield f"__popcount{mode}2", Op.COUNT_ONES, f"i:{u}", 127
        yield f"__parity{mode}2", Op.COUNT_ONES, f"i:{u}", 1
        yield f"__bswap{mode}2", Op.SWAP_BYTES, f"{u}:{u}", 0
    yield "__ashldi3 __aeabi_llsl", Op.SHIFT_LEFT, "Q:Qu", 0
    yield "__lshrdi3 __aeabi_llsr", Op.SHIFT_RIGHT, "Q:Qu", 0
    yield "__ashrdi3 __aeabi_lasr", Op.SHIFT_RIGHT, "q:qu", 0
    yield "__aeabi_lmul", Op.MULTIPLY, "Q:QQ", 0
    yield "__aeabi_idiv __aeabi_idivmod", Op.DIVIDE, "Q:ii", 0
    yield "__aeabi_uidiv __aeabi_uidivmod", Op.DIVIDE, "Q:uu", 0
    yield "__aeabi_ldivmod", Op.DIVIDE, "QQ:qq", 0
    yield "__aeabi_uldivmod", Op.DIVIDE, "QQ:QQ", 0
    yield "__aeabi_lcmp", Op.ORDER, "i:qq", _packed((-1, 0, 1))
    yield "__aeabi_ulcmp", Op.ORDER, "i:QQ", _packed((-1, 0, 1))
    for count in range(13):
        yield f"__riscv_save_{count}", Op.SAVE, "v:", count
        yield f"__riscv_restore_{count}", Op.RESTORE, "v:", count


def _float_helpers() -> Iterator[_Row]:
    yield "__extendsfdf2 __aeabi_f2d", Op.CONVERT, "d:f", 0
    yield "__truncdfsf2 __aeabi_d2f", Op.CONVERT, "f:d", 0
    operations = {"add": Op.ADD, "sub": Op.SUBTRACT, "mul": Op.MULTIPLY, "div": Op.DIVIDE}
    for mode, x in (("sf", "f"), ("df", "d")):
        for name, operation in operations.items():
            yield f"__{name}{mode}3 __aeabi_{x}{name}", operation, f"{x}:{x}{x}", 0
        yield f"__aeabi_{x}rsub", Op.SUBTRACT, f"{x}:{x}{x}", 1
        yield f"__neg{mode}2 __aeabi_{x}neg", Op.NEGATE, f"{x}:{x}", 0
        for names, answers in _GCC_ORDERS.items():
            yield (
                " ".join(f"__{name}{mode}2" for name in names.split()),
                Op.ORDER,
                f"l:{x}{x}",
                _packed(answers),
            )
        for name, answers in _ARM_ORDERS.items():
            yield f"__aeabi_{x}cmp{name}", Op.ORDER, f"i:{x}{x}", _packed(answers)
        for letter, gcc, arm in (
            ("i", "si", "i"),
            ("u", "unsi", "ui"),
            ("q", "di", "l"),
            ("Q", "undi", "ul"),
        ):
            yield f"__float{gcc}{mode} __aeabi_{arm}2{x}", Op.CONVERT, f"{x}:{letter}", 0
            yield (
                f"__fix{'uns' * (len(gcc) > 2)}{mode}{gcc[-2:]} __aeabi_{x}2{arm}z",
                Op.CONVERT,
                f"{letter}:{x}",
                0,
            )


def _mathematics() -> Iterator[_Row]:
    """This machine's library stands in for the target's, as both builds get the same answers."""
    host = ctypes.CDLL(None)
    known = [(name, name, form) for form, names in _MATHS.items() for name in names.split()]
    known += [(f"{'l' * n}{x}", x, f"{'lq'[n - 1]}:x") for x in ("round", "rint") for n in (1, 2)]
    for suffix, x in (("f", "f"), ("", "d")):
        for name, own, form in known:
            if address := ctypes.cast(getattr(host, own, 0), ctypes.c_void_p).value:
                yield name + suffix, Op.MATHS, form.replace("x", x), address
        yield f"ldexp{suffix} scalbn{suffix}", Op.SCALE, f"{x}:{x}i", 0
        yield f"frexp{suffix}", Op.FRACTION, f"{x}:{x}p", 1
        yield f"modf{suffix}", Op.FRACTION, f"{x}:{x}p", 0
        yield f"sincos{suffix}", Op.SINE_AND_COSINE, f"v:{x}pp", 0
