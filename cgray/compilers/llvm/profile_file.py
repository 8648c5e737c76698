"""From the counters that counters.c saves to LLVM's indexed profile, as llvm-profdata would make.

It writes version 7 of that format, which LLVM still reads and which is the last without extras.
"""

import hashlib
import itertools
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_MAGIC, _VERSION, _OF_IR = 0x8169666F72706CFF, 7, 1 << 56
# Millionths of all counts. For each, the file gives the least count that is needed to reach it.
_CUTOFFS = (*range(100_000, 1_000_000, 100_000), 950_000, 990_000, 999_000, 999_900, 999_999)
_MOST_TARGETS = 24
# A function's name and graph as hashes, its counters' offset, its address, and their numbers.
_RECORD = struct.Struct("=QQq8xQ8xI3H6x")

_Sites = Sequence[Sequence[Sequence[tuple[int, int]]]]
"""For each kind of value and each place that has one: pairs of a value and its count."""


class Function(NamedTuple):
    name: bytes
    graph: int
    counts: Sequence[int]
    sites: _Sites


def read_counters(saved: bytes) -> list[Function]:
    """Raises `ValueError`, `KeyError` or `struct.error` if it is not whole."""
    ends, place, parts = struct.unpack_from("=8Q", saved), 64, []
    for start, end in zip(ends[::2], ends[1::2], strict=True):
        parts.append(saved[place : (place := place + end - start)])
    if place != len(saved):
        raise ValueError("the counters were cut short")
    data, counters, packed_names, calls = parts
    names, records = {_hash(x): x for x in _names(packed_names)}, list(_RECORD.iter_unpack(data))
    by_address = {address: name for name, _, _, address, *_ in records if address}
    targets = defaultdict(list)
    for record, site, target, count in struct.iter_unpack("=4Q", calls):
        if count and target in by_address:
            targets[record, site].append((by_address[target], count))
    found = []
    for number, (name, graph, offset, _, length, *kinds) in enumerate(records):
        record = ends[0] + number * _RECORD.size
        counts = struct.unpack_from(f"={length}Q", counters, record + offset - ends[2])
        indirect = (
            sorted(targets[record, x], key=lambda y: (-y[1], y[0])) for x in range(kinds[0])
        )
        sites: _Sites = [
            [x[:_MOST_TARGETS] for x in indirect],
            *([[]] * count for count in kinds[1:]),
        ]
        found.append(Function(names[name], graph, counts, sites))
    return found


def indexed(functions: Sequence[Function]) -> bytes:
    summary, size = _summary(functions), 1 << len(functions).bit_length()
    buckets = defaultdict[int, list[Function]](list)
    for function in functions:
        buckets[_hash(function.name) % size].append(function)
    body, offsets, start = bytearray(), [0] * size, 40 + len(summary)
    for number, bucket in sorted(buckets.items()):
        offsets[number] = start + len(body)
        body += struct.pack("<H", len(bucket))
        for name, graph, counts, sites in bucket:
            entry = _words(graph, len(counts), *counts) + _values(sites)
            body += _words(_hash(name), len(name), len(entry)) + name + entry
    body += bytes(-len(body) % 8)
    header = _words(_MAGIC, _VERSION | _OF_IR, 0, 0, start + len(body))
    return header + summary + body + _words(size, len(functions), *offsets)


def _names(packed: bytes) -> Iterator[bytes]:
    """Each run of them has its length, and then a compressed length of 0, both in LEB128."""
    place = 0
    while place < len(packed) and packed[place]:
        length = 0
        for shift in itertools.count(0, 7):
            length, place = length | (packed[place] & 0x7F) << shift, place + 1
            if packed[place - 1] < 0x80:
                break
        yield from packed[place + 1 : (place := place + 1 + length)].split(b"\x01")


def _summary(functions: Sequence[Function]) -> bytes:
    counts = sorted((count for x in functions for count in x.counts), reverse=True)
    entries, reached, used, total = [], 0, 0, sum(counts)
    for cutoff in _CUTOFFS:
        while reached < total * cutoff // 1_000_000 or (
            0 < used < len(counts) and counts[used] == counts[used - 1]
        ):
            reached, used = reached + counts[used], used + 1
        entries += [cutoff, counts[used - 1] if used else 0, used]
    first = max((x.counts[0] for x in functions), default=0)
    later = max((count for x in functions for count in x.counts[1:]), default=0)
    fields = len(functions), len(counts), first, max(first, later), later, total
    return _words(len(fields), len(_CUTOFFS), *fields, *entries)


def _values(kinds: _Sites) -> bytes:
    records = []
    for kind, sites in ((kind, x) for kind, x in enumerate(kinds) if x):
        header = struct.pack("<II", kind, len(sites)) + bytes(map(len, sites))
        pairs = (number for site in sites for pair in site for number in pair)
        records.append(header + bytes(-len(header) % 8) + _words(*pairs))
    return struct.pack("<II", 8 + sum(map(len, records)), len(records)) + b"".join(records)


def _words(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def _hash(name: bytes) -> int:
    return int.from_bytes(hashlib.md5(name, usedforsecurity=False).digest()[:8], "little")
