"""All that Python and the native engine share. `engine.py` writes these as a C header.

A row is a structure of 64-bit integers, and rows refer to each other by their numbers.
"""

from enum import IntEnum, IntFlag, auto
from typing import NamedTuple


class Address(IntEnum):
    """The guest's memory. It is below 2 GiB for x86-64's sake, and clear of the usual devices."""

    PROGRAMS = 0x6200_0000
    PROGRAM_BYTES = 0x0300_0000
    RETURN = 0x6B00_0000
    """What a function returns to. The stubs that function pointers name follow it."""
    STUB_BYTES = 256
    """Two pointers of one type name the same stub at different places within it."""
    IMPORTS = 0x6C00_0000
    IMPORT_BYTES = 0x1_0000
    STACKS = 0x6F00_0000
    STACK_BYTES = 0x10_0000
    REGIONS = 0x7000_0000
    """Each generated pointer has a region to itself."""
    REGION_BYTES = 0x8_0000
    REGION_MARGIN = 0x1_0000
    """The room before a pointer, for negative offsets."""


class Most(IntEnum):
    STUBS = 4096
    IMPORTS = 768
    REGIONS = 400
    CELLS = 4096
    STEPS = 4
    """Functions that one input calls in turn."""
    PARAMETERS = 64
    TEXT = 64


class Kind(IntEnum):
    RAW = 0
    """Memory of no known type."""
    SIGNED = auto()
    UNSIGNED = auto()
    BOOL = auto()
    ENUM = auto()
    FLOAT = auto()
    POINTER = auto()
    CALLBACK = auto()
    RECORD = auto()
    UNION = auto()
    ARRAY = auto()


class Trait(IntFlag):
    VOLATILE = auto()
    CONST = auto()
    RESTRICT = auto()
    NOT_NULL = auto()
    SCRATCH = auto()
    """A pointer to memory that the caller never reads again."""
    FRESH = auto()
    """A pointer to memory that holds nothing yet."""
    VIRTUAL = auto()
    """A pointer to a table of virtual functions."""


class TypeRow(NamedTuple):
    """The first rows are raw memory, a pointer to that, what `malloc` gives, and any callback."""

    kind: int
    size: int
    traits: int
    target: int
    """What a pointer points to, an array's element, or a callback's stub."""
    first: int
    count: int  # type: ignore[assignment]
    """With `first`, its rows of members or enumerators."""
    plain: int
    """The same type without qualifiers."""


class MemberRow(NamedTuple):
    offset: int
    """Or an enumerator's value."""
    type: int
    mask: int
    """For one byte that holds bit-fields, the bits that they use. Otherwise 0."""


class Piece(NamedTuple):
    """The part of an argument or result that travels in one place."""

    offset: int
    size: int
    reg: int
    """Unicorn's number, or 0 for the stack."""
    stack: int
    """From the stack pointer as the function starts."""
    fill: int


class Fill(IntEnum):
    """What the rest of a piece's register holds."""

    NOTHING = 0
    ZERO = auto()
    SIGN = auto()
    ONES = auto()


class ValueRow(NamedTuple):
    type: int
    first: int
    count: int  # type: ignore[assignment]
    """With `first`, its pieces."""


class SignatureRow(NamedTuple):
    result: int
    """Its row of values. The parameters' rows follow it."""
    parameters: int
    is_open: int
    """Whether it may take more arguments than those."""
    integers: int
    floats: int
    stack: int
    """With the two before, how many registers and bytes its parameters use."""


class Operation(IntEnum):
    """What a stub does. `library.py` says which functions these stand for."""

    CALL = 0
    LEAVE = auto()
    PURE = auto()
    ABORT = auto()
    UNKNOWN = auto()
    COPY = auto()
    MOVE = auto()
    FILL = auto()
    COMPARE_BYTES = auto()
    COMPARE_STRINGS = auto()
    LENGTH = auto()
    FIND_BYTE = auto()
    FIND_CHARACTER = auto()
    FIND_STRING = auto()
    SPAN = auto()
    COPY_STRING = auto()
    APPEND = auto()
    DUPLICATE = auto()
    ALLOCATE = auto()
    REALLOCATE = auto()
    FREE = auto()
    PRINT = auto()
    FORMAT = auto()
    PUT_STRING = auto()
    PUT_CHARACTER = auto()
    WRITE = auto()
    GUARD = auto()
    CONSTANT = auto()
    THREAD_POINTER = auto()
    LOAD = auto()
    SWITCH = auto()
    SAVE = auto()
    RESTORE = auto()
    ADD = auto()
    """This and the rest take numbers."""
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    REMAINDER = auto()
    NEGATE = auto()
    ABSOLUTE = auto()
    CONVERT = auto()
    ORDER = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    LEADING_ZEROS = auto()
    TRAILING_ZEROS = auto()
    FIRST_SET = auto()
    COUNT_ONES = auto()
    SWAP_BYTES = auto()
    CHANGE_CASE = auto()
    IN_RANGE = auto()
    MATHS = auto()
    SCALE = auto()
    FRACTION = auto()
    SINE_AND_COSINE = auto()


class StubRow(NamedTuple):
    operation: int
    signature: int
    detail: int


class VariableRow(NamedTuple):
    """A variable that code outside the unit can see. Imported ones come first."""

    type: int
    size: int
    is_shared: int
    """False if one of the builds keeps it to itself."""


class EntryRow(NamedTuple):
    signature: int
    is_reset: int
    """Whether it is an image's start-up code, which clears and copies all the variables."""


class SectionRow(NamedTuple):
    start: int
    end: int
    is_writable: int
    is_code: int


class SymbolRow(NamedTuple):
    start: int
    size: int
    name: int
    """A hash."""
    is_function: int
    is_exported: int
    variable: int
    """-1 if it has no row there."""
    type: int


class Action(IntEnum):
    """What the engine does as an instruction starts."""

    NONE = 0
    STUB = auto()
    CALL = auto()
    PUSH = auto()
    """Its constant is how many of the words that it stores only make room."""
    TRAP = auto()
    UNKNOWN = auto()
    """The emulator lacks it, or what it does depends on the host."""
    SYSTEM = auto()
    """A device could see it, as when it masks interrupts."""
    TRAP_RETURN = auto()
    COMPARE = auto()
    """This and the rest have two operands."""
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    SHIFT = auto()
    SHIFT_LEFT = auto()
    DIVIDE = auto()
    TO_SIGNED = auto()
    TO_UNSIGNED = auto()


class Operand(IntEnum):
    """Any positive number is one of Unicorn's registers."""

    CONSTANT = 0
    LOADED = -1


class Start(IntEnum):
    NOTHING = 0
    BLOCK = auto()
    FUNCTION = auto()


class SiteRow(NamedTuple):
    address: int
    start: int
    action: int
    left: int
    right: int
    constant: int
    """Or a stub's row, a mask of a call's argument registers, or a hash of a system instruction."""
    width: int
    """In bytes."""


class LocalRow(NamedTuple):
    """A variable on the stack. Rows are in the order of their functions."""

    function: int
    base: int
    """The register that its offset is from, or 0 for the stack pointer before the call."""
    offset: int
    type: int
    has_array: int


class Processor(NamedTuple):
    architecture: int
    mode: int
    model: int
    word: int
    program_counter: int
    stack_pointer: int
    link: int
    """0 where a call pushes its return address."""
    thread_pointer: int
    global_pointer: int
    alternate_link: int
    stack_alignment: int
    code_bit: int
    """1 for Thumb, whose functions have odd addresses."""
    filler: int
    """Four bytes of instructions that trap."""
    extends: int
    """Whether a narrow argument or result must be extended to fill its register."""


class Role(IntFlag):
    INTEGER_ARGUMENT = auto()
    FLOAT_ARGUMENT = auto()
    """Of a function with variable arguments."""
    PRESERVED = auto()
    SCRATCH = auto()
    SET_UP = auto()


class RegisterRow(NamedTuple):
    reg: int
    roles: int
    value: int
    """For `SET_UP`."""


class Space(IntEnum):
    """Where a cell is. Its area is its space, then 48 bits that say which one."""

    REGION = 0
    VARIABLE = auto()
    ARGUMENT = auto()
    """The step's label, then 8 bits of parameter."""
    RESULT = auto()
    """Which call it is, then 16 bits of stub."""
    OUTPUT = auto()
    """What a stub stores. As for a result, then 8 bits of parameter."""
    DEVICE = auto()
    """An address. The offset says which read of it this is."""
    ALLOCATION = auto()
    """A size. The offset says which block of that size this is."""


class Cell(NamedTuple):
    """One scalar of an input."""

    area: int
    offset: int
    size: int
    type: int
    value: int


class Stop(IntEnum):
    RUNNING = 0
    RETURNED = auto()
    TRAP_RETURNED = auto()
    CALLING = auto()
    BUSY = auto()
    """It has made as many accesses to devices as are compared."""
    FAULTED = auto()
    """This and the rest do not finish."""
    TRAPPED = auto()
    OUT_OF_TIME = auto()
    UNSUPPORTED = auto()


class Aspect(IntEnum):
    """What differs."""

    NOTHING = 0
    STOP = auto()
    RESULT = auto()
    MEMORY = auto()
    ARGUMENT = auto()
    ARGUMENT_MEMORY = auto()
    DEVICE = auto()
    OUTPUT = auto()
    FREED = auto()
    REGISTER = auto()
    STACK = auto()


class Access(IntEnum):
    NONE = 0
    READ = auto()
    WRITE = auto()
    SYSTEM = auto()


class Side(NamedTuple):
    """One build's part in a difference."""

    stop: int
    stub: int
    value: int
    access: int
    address: int
    size: int


class Difference(NamedTuple):
    aspect: int
    step: int
    """-1 for the constructors."""
    number: int
    """Of the parameter, register or device access."""
    area: int
    offset: int
    type: int


class Step(NamedTuple):
    entry: int
    label: int


class Effort(NamedTuple):
    """In units of work, which are about one instruction each. The clock plays no part."""

    total: int
    each: int
    """For one function."""
    patience: int
    """How long a function may go without anything new."""
    long_runs: int
    """Beside the total, for the functions that need very long runs."""


ENUMS = (
    *(Address, Most, Kind, Trait, Fill, Operation, Action),
    *(Operand, Start, Role, Space, Stop, Aspect, Access),
)
ROWS = (
    *(TypeRow, MemberRow, Piece, ValueRow, SignatureRow, StubRow, VariableRow, EntryRow),
    *(SectionRow, SymbolRow, SiteRow, LocalRow, Processor, RegisterRow),
    *(Cell, Side, Difference, Step, Effort),
)
