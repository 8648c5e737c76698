"""Which symbols a link is sure to have, going by what the reference object already needs."""

import fnmatch
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cgray.toolchain import triples

# Arithmetic that the processor lacks. libgcc and compiler-rt both have all of these.
HELPER = re.compile(
    r"__aeabi_(u?[il]div(mod)?|l(mul|lsl|lsr|asr|cmp)|ulcmp|c?[df]r?(add|sub|mul|div|neg|cmp\w+)"
    r"|u?[ildf]2u?[ildf]z?)|__gnu_thumb1_case_\w+|__riscv_(save|restore)_\d+"
    r"|__(ash[lr]|lshr|u?div|u?mod|u?divmod|mul|neg|u?cmp|c[lt]z|ffs|popcount|parity|bswap)"
    r"[sdt]i[234]|__(add|sub|mul|div|neg|eq|ne|[gl][et]|unord|powi)[sdtx]f[23]|__(mul|div)[sdtx]c3"
    r"|__(extend|trunc)[sdtx]f[sdtx]f2|__fix(uns)?[sdtx]f[sdt]i|__float(un)?[sdt]i[sdtx]f"
    r"|__aarch64_(cas|swp|ld(add|clr|eor|set))\d+_\w+"
)
# The C library's functions that a compiler or a header may put in the place of other code.
C_LIBRARY = re.compile(
    r"(__(isoc99_|isoc23_)?)?(mem(r?chr|cmp|p?cpy|ccpy|move|set)|b(cmp|zero|search)|st[rp]n?cpy"
    r"|str(n?(cat|cmp|len|dup|casecmp)|r?chr|c?spn|pbrk|str|to(u?ll?|[df]|ld))|wcslen|ato(i|f|ll?)"
    r"|l{0,2}abs|(v?(f|s|sn)?(printf|scanf)|f?puts|f?(put|get)c|(put|get)char|fread|fwrite|fgets"
    r"|feof|ferror)(_unlocked)?|std(in|out|err)|(m|c|re)alloc|free|abort|exit|to(lower|upper)"
    r"|is(al(num|pha)|ascii|blank|cntrl|x?digit|graph|lower|print|punct|space|upper)"
    r"|[hn]to[hn][sl])(_chk)?|__(ctype_\w+_loc|errno_location|overflow|uflow|tls_get_addr"
    r"|assert_fail|stack_chk_(fail|fail_local|guard)|cxa_atexit|dso_handle|aeabi_mem\w+)"
)
_MATHS = re.compile(
    r"(a?(sin|cos|tan)h?|atan2|sincos|exp(2|10|m1)?|log(2|10|1p|b)?|pow|sqrt|cbrt|hypot|fabs|fmod"
    r"|floor|ceil|trunc|l{0,2}(round|rint)|nearbyint|fma|fmin|fmax|copysign|ldexp)[fl]?"
)
_CXX_LIBRARY = re.compile(
    r"_Z(T[VIST]|GV)?(NK?R?)?(S[tabsiod]|9__gnu_cxx|10__cxxabiv1).*|_Z(n[wa]|d[la]).*|_ZT[IS]P?K?[a-z]"
    r"|__cxa_(?!atexit|pure_virtual)\w+|__gxx_personality_v0|_Unwind_Resume|__dynamic_cast"
)
# A library defines the variants of each of these together.
_ALIGNED_VARIANT = re.compile(r"(__aeabi_mem[a-z]+)[48]")
_MADE_BY_THE_LINKER = frozenset({"_GLOBAL_OFFSET_TABLE_"})
_WITHOUT_LIBC = frozenset({"-ffreestanding", "-fno-hosted", "-nostdlib", "-nodefaultlibs"})


@dataclass(frozen=True)
class Link:
    """The link that an object will take part in."""

    has_c_library: bool
    provided: tuple[str, ...] = ()
    """Patterns of the further symbols that it is known to have."""

    @classmethod
    def of(cls, flags: Sequence[str], provided: Sequence[str] = ()) -> "Link":
        """Firmware may be linked with `-nostdlib`, which no compile command shows."""
        is_hosted = bool(triples.chosen(flags).system) and _WITHOUT_LIBC.isdisjoint(flags)
        return cls(is_hosted, tuple(provided))

    @classmethod
    def with_helpers(cls, flags: Sequence[str]) -> "Link":
        """For a lone file, whose flags are all that is known. Only they can rule out libgcc."""
        has_libgcc = {"-nostdlib", "-nodefaultlibs"}.isdisjoint(flags)
        return cls.of(flags, ("__riscv_save_*", "__riscv_restore_*") * has_libgcc)

    def may_lack(self, wanted: Collection[str], needed: Collection[str]) -> list[str]:
        """Which of `wanted` it may lack, given that it has all of `needed`."""
        known = {_family(name) for name in needed} | _MADE_BY_THE_LINKER
        if not (new := sorted(name for name in wanted if _family(name) not in known)):
            return []
        # One function of a library shows that the library is linked. Firmware often has a few of
        # the C library's without the rest, so that does not hold there.
        telling = (HELPER, _MATHS, _CXX_LIBRARY) if self.has_c_library else (HELPER,)
        libraries = [names for names in telling if any(map(names.fullmatch, needed))]
        libraries += [HELPER, C_LIBRARY] * self.has_c_library
        return [
            name
            for name in new
            if not any(names.fullmatch(name) for names in libraries)
            and not any(fnmatch.fnmatchcase(name, pattern) for pattern in self.provided)
        ]


def _family(name: str) -> str:
    return _ALIGNED_VARIANT.sub(r"\1", name)
