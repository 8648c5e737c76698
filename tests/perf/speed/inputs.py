"""The programs' inputs. Each generator takes a seeded random source and returns standard input.

Binary inputs are little-endian 64-bit fields, in the order that their driver takes them.
"""

import itertools
import json
import math
import struct
from collections.abc import Callable, Iterable, Sequence
from random import Random

_COMMON = (
    "the of and to a in is that it for was on with as be by at this from or an are not but have "
    "which one all their there when can more if will each about how up out them then many some so"
)
_ONSETS = "b c d f g h l m n p r s t v w br ch cl pr sh st th tr"
_RIMES = "a e i o u an ar at ea el en er es ic in ing ion it ol on or ou um ur"


class Prose:
    """Made-up words among English ones, with Zipf's distribution."""

    def __init__(self, rng: Random, extra: Sequence[str] = ()) -> None:
        self._rng = rng
        syllables = [a + b for a in _ONSETS.split() for b in _RIMES.split()]
        rare = ["".join(rng.choices(syllables, k=rng.randint(1, 3))) for _ in range(3000)]
        self._words = [*_COMMON.split(), *extra, *rare]
        self._names = rare[:300]
        self._weights = list(itertools.accumulate(1 / (i + 2) for i in range(len(self._words))))

    def name(self) -> str:
        return self._names[int(len(self._names) * self._rng.random() ** 2)]

    def words(self, least: int, most: int) -> str:
        count = self._rng.randint(least, most)
        return " ".join(self._rng.choices(self._words, cum_weights=self._weights, k=count))

    def sentence(self) -> str:
        clauses = [self.words(3, 10) for _ in range(self._rng.randint(1, 3))]
        return ", ".join(clauses).capitalize() + "."

    def paragraph(self) -> str:
        return " ".join(self.sentence() for _ in range(self._rng.randint(1, 6)))

    def path(self) -> str:
        return "".join(f"/{self.name()}" for _ in range(self._rng.randint(1, 4)))


def _fill(size: int, piece: Callable[[], str]) -> str:
    """As many whole pieces as reach `size` characters."""
    pieces = []
    while size > 0:
        pieces.append(piece())
        size -= len(pieces[-1])
    return "".join(pieces)


def _pack(code: str, values: Iterable[float]) -> bytes:
    values = list(values)
    return struct.pack(f"<{len(values)}{code}", *values)


def _integers(*values: int) -> bytes:
    return _pack("q", values)


# Files to compress.


def book(rng: Random) -> bytes:
    prose = Prose(rng)
    return _fill(200_000, lambda: prose.paragraph() + "\n\n").encode()


def server_log(rng: Random) -> bytes:
    prose, clock = Prose(rng), itertools.count(36_000)
    clients = [f"192.0.2.{rng.randrange(256)}" for _ in range(60)]
    paths = [prose.path() for _ in range(400)]

    def line() -> str:
        minutes, seconds = divmod(next(clock), 60)
        return (
            f"{rng.choice(clients)} - - [03/May/2021:{minutes // 60}:{minutes % 60:02}:{seconds:02}"
            f' +0000] "GET {paths[int(400 * rng.random() ** 3)]} HTTP/1.1"'
            f" {rng.choice([200] * 8 + [304, 404])} {int(rng.lognormvariate(8, 1.5))}\n"
        )

    return _fill(300_000, line).encode()


def mailbox(rng: Random) -> bytes:
    """Threads of mail, in which replies quote what they answer."""
    prose, bodies = Prose(rng), [""]

    def message() -> str:
        quoted = "".join(f"> {line}\n" for line in rng.choice(bodies[-8:]).splitlines()[:6])
        bodies.append("".join(prose.sentence() + "\n" for _ in range(rng.randint(2, 9))))
        return (
            f"From: {prose.name()}@example.org\nSubject: Re: {prose.words(2, 6)}\n"
            f"Message-ID: <{rng.getrandbits(64):x}@example.org>\n\n{quoted}\n{bodies[-1]}\n"
        )

    return _fill(300_000, message).encode()


def ledger(rng: Random) -> bytes:
    prose, numbers = Prose(rng), itertools.count(100_001)

    def row() -> str:
        number = next(numbers)
        return (
            f"{number},2022-{number // 900 % 12 + 1:02}-{number // 32 % 28 + 1:02},{prose.name()},"
            f"{rng.lognormvariate(3, 1):.2f},{rng.choice(['EUR', 'EUR', 'USD'])},"
            f'"{prose.words(1, 4)}"\n'
        )

    return _fill(200_000, row).encode()


# Formulas.


def _dimacs(clauses: Sequence[Sequence[int]]) -> str:
    variables = max(abs(literal) for clause in clauses for literal in clause)
    lines = (" ".join(map(str, (*clause, 0))) + "\n" for clause in clauses)
    return f"p cnf {variables} {len(clauses)}\n" + "".join(lines)


def colourings(rng: Random) -> bytes:
    """Four colours for graphs that only just have, or lack, such a colouring."""

    def formula(nodes: int) -> str:
        clauses = [[4 * node + colour for colour in range(1, 5)] for node in range(nodes)]
        for a, b in rng.sample(list(itertools.combinations(range(nodes), 2)), int(4.3 * nodes)):
            clauses += [[-4 * a - colour, -4 * b - colour] for colour in range(1, 5)]
        return _dimacs(clauses)

    return "".join(formula(nodes) for nodes in (55, 60, 60, 65, 65)).encode()


def factorings(rng: Random) -> bytes:
    """Multiplier circuits, each with its product fixed."""

    def formula(bits: int) -> str:
        fresh = itertools.count(2)
        zero, clauses = 1, [[-1]]

        def gate(function: Callable[..., int], *wires: int) -> int:
            output = next(fresh)
            for values in itertools.product((0, 1), repeat=len(wires)):
                unless = [-wire if x else wire for wire, x in zip(wires, values, strict=True)]
                clauses.append([*unless, output if function(*values) else -output])
            return output

        left, right = ([next(fresh) for _ in range(bits)] for _ in range(2))
        total = [zero] * (2 * bits)
        for i, a in enumerate(left):
            carry = zero
            for j, b in enumerate(right):
                wires = total[i + j], gate(min, a, b), carry
                total[i + j] = gate(lambda *x: sum(x) % 2, *wires)
                carry = gate(lambda *x: sum(x) // 2, *wires)
            total[i + bits] = carry
        product = rng.getrandbits(2 * bits - 2) | 1 << 2 * bits - 2 | 1
        clauses += [[wire if product >> i & 1 else -wire] for i, wire in enumerate(total)]
        return _dimacs(clauses)

    return "".join(formula(bits) for bits in (9, 9, 10, 10, 10)).encode()


# HTTP requests.


def browsing(rng: Random) -> bytes:
    prose = Prose(rng)

    def request() -> str:
        cookies = (f"{prose.name()}={rng.getrandbits(96):x}" for _ in range(rng.randint(1, 5)))
        return (
            f"GET {prose.path()}{rng.choice(['.html', '.css', '.js', '.png', '/?page=2'])}"
            " HTTP/1.1\r\nHost: www.example.org\r\nConnection: keep-alive\r\n"
            "User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:109.0) Gecko/20100101 Firefox/115.0\r\n"
            f"Accept: {rng.choice(['text/html,text/xml;q=0.9', 'image/webp,*/*', '*/*'])}\r\n"
            "Accept-Language: en-GB,en;q=0.5\r\nAccept-Encoding: gzip, deflate, br\r\n"
            f"Referer: https://www.example.org{prose.path()}\r\n"
            f"Cookie: {'; '.join(cookies)}\r\n\r\n"
        )

    return _fill(400_000, request).encode()


def api_calls(rng: Random) -> bytes:
    prose = Prose(rng)

    def request() -> str:
        method = rng.choice(["GET", "GET", "POST", "POST", "PUT", "PATCH", "DELETE"])
        query = "&".join(f"{prose.name()}={rng.randrange(999)}" for _ in range(rng.randint(1, 4)))
        head = (
            f"{method} /v2{prose.path()}/{rng.randrange(10**6)}?{query} HTTP/1.1\r\n"
            f"host: api.example.com:8443\r\nx-request-id: {rng.getrandbits(128):032x}\r\n"
            f"user-agent: {prose.name()}-client/1.{rng.randrange(30)}\r\n"
        )
        if method in ("GET", "DELETE"):
            return head + "accept: application/json\r\n\r\n"
        head += "content-type: application/json\r\n"
        parts = [json.dumps({prose.name(): prose.sentence()}) for _ in range(rng.randint(1, 4))]
        if rng.random() < 0.7:
            return f"{head}content-length: {len(parts[0])}\r\n\r\n{parts[0]}"
        chunks = "".join(f"{len(part):x}\r\n{part}\r\n" for part in (*parts, ""))
        return f"{head}transfer-encoding: chunked\r\n\r\n{chunks}"

    return _fill(400_000, request).encode()


# Images.


def photograph(rng: Random) -> bytes:
    """Smooth light at several scales, with a sensor's noise."""
    width, height = 320, 240
    waves = [(rng.gauss(0, 0.2 / i), rng.gauss(0, 0.2 / i), rng.uniform(0, 6)) for i in range(1, 9)]
    pixels = bytearray()
    for y, x in itertools.product(range(height), range(width)):
        light = sum(3 * i * math.sin(u * x + v * y + w) for i, (u, v, w) in enumerate(waves, 1))
        for tint in (100 + x / 6, 120, 160 - y / 4):
            pixels.append(min(255, max(0, int(tint + light + rng.gauss(0, 1.5)))))
    return _integers(width, height) + pixels


def screenshot(rng: Random) -> bytes:
    """Overlapping windows, with shaded title bars and lines of glyphs."""
    width, height = 640, 480
    rows = [bytearray((40, 60 + y // 4, 90 + y // 3)) * width for y in range(height)]
    font = [[rng.getrandbits(5) for _ in range(7)] + [0] * 4 for _ in range(40)]
    for _ in range(9):
        left, top, letters = rng.randrange(340), rng.randrange(280), rng.randint(25, 50)
        paper, ink = bytes(rng.randint(215, 255) for _ in range(3)), rng.randbytes(3)
        lines = [bytes((ink[0], 90 + 5 * y, 200)) * 6 * letters for y in range(16)]
        for _ in range(rng.randint(6, 16)):
            text = rng.choices(font, k=rng.randrange(letters))
            for y in range(11):
                dots = [ink if glyph[y] >> x & 1 else paper for glyph in text for x in range(6)]
                lines.append(b"".join(dots) + paper * (6 * letters - len(dots)))
        for y, line in enumerate(lines, top):
            rows[y][3 * left : 3 * left + len(line)] = line
    return _integers(width, height) + b"".join(rows)


# Documents.


def _xml(body: str, *queries: str) -> bytes:
    listed = "".join(f"<query><![CDATA[{query}]]></query>\n" for query in queries)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<root>\n{listed}{body}</root>\n'.encode()


def street_map(rng: Random) -> bytes:
    prose, numbers = Prose(rng), itertools.count(1)

    def element() -> str:
        kinds = rng.sample(["name", "highway", "building", "surface"], rng.randint(0, 3))
        tags = "".join(f'  <tag k="{kind}" v="{prose.name()}"/>\n' for kind in kinds)
        common = f'id="{next(numbers)}" user="{prose.name()}" version="{rng.randint(1, 9)}"'
        if rng.random() < 0.8:
            place = f'lat="{rng.gauss(52, 0.1):.7f}" lon="{rng.gauss(4, 0.1):.7f}"'
            return f" <node {common} {place}>\n{tags} </node>\n"
        nodes = "".join(f'  <nd ref="{rng.randrange(3000)}"/>\n' for _ in range(rng.randint(2, 9)))
        return f" <way {common}>\n{nodes}{tags} </way>\n"

    return _xml(
        _fill(400_000, element),
        "count(/*/*[count(*) > 5]/*[position() mod 2 = 1])",
        "string-length(/*/*[count(@*) = 5 and not(*)][last()]/@*[2])",
        "count(//@*[starts-with(., '52.1')])",
        "/root/way[last()]/@user",
    )


def manual(rng: Random) -> bytes:
    prose = Prose(rng, ["&amp;", "café", "&#8212;"])

    def paragraph() -> str:
        tag = rng.choice(["em", "code", "term"])
        link = f'<link href="{prose.path()}">{prose.words(1, 3)}</link>'
        marked = f"<{tag}>{prose.words(1, 3)}</{tag}> {link if rng.random() < 0.4 else ''}"
        return f"<para>{prose.words(5, 30)} {marked}\n{prose.words(2, 20)}.</para>\n"

    def section(depth: int) -> str:
        body = "".join(paragraph() for _ in range(rng.randint(1, 4)))
        body += "".join(section(depth - 1) for _ in range(rng.randint(0, depth)))
        return f'<section id="{prose.name()}"><title>{prose.words(1, 5)}</title>\n{body}</section>'

    return _xml(
        _fill(400_000, lambda: f"<!-- {prose.words(2, 8)} -->\n{section(3)}\n"),
        "count(//text()[string-length(normalize-space()) > 60])",
        "count(/*/*/*/*[count(*) > 1]/ancestor::*)",
        "count(/*/*/*/*/*[substring(., 1, 3) = 'the']/following-sibling::node())",
        "translate(/root/section[last()]/para[1], 'aeiou', 'AEIOU')",
    )


def timeline(rng: Random) -> bytes:
    prose = Prose(rng, ["naïve", "東京", '"quoted"', "\n"])
    posts = [
        {
            "id": rng.getrandbits(56),
            "text": prose.sentence(),
            "user": {"name": prose.name(), "followers": int(rng.lognormvariate(5, 2))},
            "tags": [prose.name() for _ in range(rng.randrange(4))],
            "reply_to": rng.choice([None, rng.getrandbits(56)]),
            "pinned": rng.random() < 0.1,
            "score": round(rng.random(), 3),
        }
        for _ in range(1200)
    ]
    return json.dumps(posts, ensure_ascii=False).encode()


def parcels(rng: Random) -> bytes:
    prose = Prose(rng)

    def feature(number: int) -> dict[str, object]:
        x, y = rng.gauss(-71, 0.2), rng.gauss(42, 0.2)
        ring = [[round(rng.gauss(z, 1e-3), 6) for z in (x, y)] for _ in range(rng.randint(4, 9))]
        return {
            "type": "Feature",
            "properties": {"lot": number, "street": prose.name(), "use": prose.words(2, 9)},
            "geometry": {"type": "Polygon", "coordinates": [ring]},
        }

    features = [feature(number) for number in range(600)]
    return json.dumps({"type": "FeatureCollection", "features": features}, indent=1).encode()


def deployments(rng: Random) -> bytes:
    prose = Prose(rng)

    def container() -> str:
        variables = "".join(
            f'        - name: {prose.name().upper()}\n          value: "{prose.words(1, 8)}"\n'
            for _ in range(rng.randint(1, 4))
        )
        return (
            f"    - image: registry.example.org{prose.path()}:1.{rng.randrange(40)}\n"
            f"      args: [--config, {prose.path()}]\n      env:\n{variables}"
        )

    def document() -> str:
        return (
            f"---\n# {prose.sentence()}\nkind: Deployment\nmetadata:\n  name: {prose.name()}\n"
            f"  description: {prose.sentence()}\nspec:\n  replicas: {rng.randint(1, 9)}\n"
            f"  containers:\n{''.join(container() for _ in range(rng.randint(1, 3)))}"
        )

    return _fill(200_000, document).encode()


def api_description(rng: Random) -> bytes:
    prose = Prose(rng, ["déjà", "größe"])

    def operation() -> str:
        lines = "".join(f"      {prose.sentence()}\n" for _ in range(rng.randint(1, 5)))
        fields = "".join(
            f"      - {{name: {prose.name()}, about: '{prose.words(3, 12)}', schema: *text}}\n"
            for _ in range(rng.randint(1, 4))
        )
        return (
            f"{prose.path()}:\n  {rng.choice(['get', 'post'])}:\n    summary: {prose.words(3, 9)}\n"
            f"    description: {rng.choice('|>')}\n{lines}    parameters:\n{fields}"
        )

    return ("text: &text {type: string}\n" + _fill(200_000, operation)).encode()


def essays(rng: Random) -> bytes:
    prose = Prose(rng, ["*very*", "it's", '"so"', "--", "**never**", "&"])

    def block() -> str:
        link = f"[{prose.words(1, 4)}](https://example.org{prose.path()})"
        choices = [f"## {prose.words(2, 6)}", f"> {prose.paragraph()}", prose.paragraph()]
        return rng.choice([*choices, *[f"{prose.paragraph()} {link} {prose.sentence()}"] * 3])

    return _fill(300_000, lambda: block() + "\n\n").encode()


def reference_pages(rng: Random) -> bytes:
    prose = Prose(rng, ["`null`", "`size()`", "_optional_", "www.example.com", "<b>new</b>"])

    def some(line: Callable[[], str]) -> str:
        return "".join(line() + "\n" for _ in range(rng.randint(2, 6)))

    def page() -> str:
        code = some(lambda: f'if ({prose.name()} < {rng.randrange(99)}) put("{prose.name()}");')
        rows = some(lambda: f"| `{prose.name()}` | {prose.words(3, 12)} |")
        items = some(lambda: f"{rng.choice(['', '', '    '])}- {prose.sentence()}")
        return (
            f"### `{prose.name()}`\n\n{prose.paragraph()}\n\n```c\n{code}```\n\n"
            f"| Name | Meaning |\n|---|---|\n{rows}\n- {prose.sentence()}\n{items}\n"
        )

    return _fill(300_000, page).encode()


# Numbers.


def _neighbours(point: Callable[[], Sequence[float]], count: int, nearest: int) -> bytes:
    points = [point() for _ in range(count + count // 2)]
    header = _integers(len(points[0]), count, count // 2, nearest)
    return header + _pack("d", itertools.chain(*points))


def terrain_scan(rng: Random) -> bytes:
    def point() -> Sequence[float]:
        x, y = rng.uniform(0, 100), rng.uniform(0, 100)
        return x, y, 8 * math.sin(x / 9) * math.cos(y / 13) + rng.expovariate(2)

    return _neighbours(point, 20_000, 8)


def clustered_features(rng: Random) -> bytes:
    centres = [[rng.gauss(0, 3) for _ in range(5)] for _ in range(25)]
    return _neighbours(lambda: [rng.gauss(x, 1) for x in rng.choice(centres)], 10_000, 5)


def prices(rng: Random) -> bytes:
    """A share's prices, volumes and returns."""
    values, price = [], 80.0
    for _ in range(5000):
        before, price = price, round(price * (1 + rng.gauss(0, 0.01)), 2)
        values += [price, float(int(rng.lognormvariate(8, 1))), price / before - 1]
    return _integers(len(values)) + _pack("d", values)


def measurements(rng: Random) -> bytes:
    """Quantities of many magnitudes, some of them rounded by their instrument."""
    values = [rng.gauss(0.5, 1) * 10.0 ** round(rng.gauss(0, 7)) for _ in range(15_000)]
    values = [float(f"{x:.5e}") if rng.random() < 0.4 else x for x in values]
    return _integers(len(values)) + _pack("d", values)


def _cone_program(
    cost: Sequence[float], rows: Sequence[tuple[dict[int, float], float]], cones: Sequence[int]
) -> bytes:
    """A row is G's entries by column, and h. The linear rows come before the cones' rows."""
    columns: list[list[tuple[int, float]]] = [[] for _ in cost]
    for i, (row, _) in enumerate(rows):
        for j, value in row.items():
            columns[j].append((i, value))
    indices, values = zip(*itertools.chain(*columns), strict=True)
    starts = itertools.accumulate(map(len, columns), initial=0)
    shape = _integers(len(cost), len(rows), len(rows) - sum(cones), len(cones), *cones)
    return (
        shape + _integers(*starts, *indices) + _pack("d", [*values, *cost, *(h for _, h in rows)])
    )


def robust_regression(rng: Random) -> bytes:
    """The least absolute deviations, with sparse features and a bound on the weights' norm."""
    features, samples = 120, 600
    truth = [rng.gauss(0, 1) for _ in range(features)]
    rows = []
    for i in range(samples):
        sample = {j: rng.gauss(0, 1) for j in rng.sample(range(features), 8)}
        value = sum(truth[j] * x for j, x in sample.items()) + rng.gauss(0, 1) ** 3
        for sign in (1, -1):
            rows.append(
                ({j: sign * x for j, x in sample.items()} | {features + i: -1}, sign * value)
            )
    rows += [({}, 9), *(({j: -1}, 0) for j in range(features))]
    return _cone_program([0] * features + [1] * samples, rows, [features + 1])


def denoising(rng: Random) -> bytes:
    """The least total variation of an image that stays near a noisy one."""
    side = 28
    count, rows = side * side, []
    for i in range(count):
        value = (math.hypot(i // side - 12, i % side - 15) < 8) + rng.gauss(0, 0.1)
        rows += [({i: 1}, value + 0.12), ({i: -1}, 0.12 - value)]
    for i in range(count):
        rows.append(({count + i: -1}, 0))
        rows += [({i: 1, (i + step) % count: -1}, 0) for step in (1, side)]
    return _cone_program([0] * count + [1] * count, rows, [3] * count)


# Secrets.


def _messages(messages: Sequence[bytes]) -> bytes:
    return _integers(len(messages), *map(len, messages)) + b"".join(messages)


def letters(rng: Random) -> bytes:
    prose = Prose(rng)
    sizes = [int(rng.lognormvariate(9.5, 0.8)) for _ in range(20)]
    return _messages([_fill(size, prose.paragraph).encode() for size in sizes])


def attachments(rng: Random) -> bytes:
    """Compressed files, whose bytes look random."""
    return _messages([rng.randbytes(rng.randint(2000, 150_000)) for _ in range(9)])


def logins(rng: Random) -> bytes:
    """Argon2id, in one lane."""
    prose = Prose(rng)
    return "".join(f"2 3 1024 1 {prose.name()}{rng.randrange(99)}\n" for _ in range(4)).encode()


def passphrases(rng: Random) -> bytes:
    """Argon2d and Argon2i, in several lanes."""
    prose = Prose(rng)
    settings = ("0 2 2048 4", "1 4 512 2", "1 3 2048 2")
    return "".join(f"{setting} {prose.words(5, 9)}\n" for setting in settings).encode()


# Signals and sequences.


def _speech(rng: Random, rate: int, frame: int, seconds: int, pitch: int, noise: int) -> bytes:
    """Pulses and hisses through a resonance, with pauses, over background noise."""
    samples: list[int] = []
    while len(samples) < rate * seconds:
        length, period = int(rate * rng.uniform(0.08, 0.4)), int(rate / rng.gauss(pitch, 15))
        pulse, hiss = rng.choice([(2500, 0), (1500, 20), (0, 200), (0, 0), (0, 0)])
        feedback, last, before = 1.94 * math.cos(math.tau * rng.uniform(300, 2200) / rate), 0.0, 0.0
        for i in range(length):
            drive = pulse * (i % period == 0) + rng.gauss(0, hiss)
            last, before = drive + feedback * last - 0.94 * before, last
            value = last * math.sin(math.pi * i / length) + rng.gauss(0, noise)
            samples.append(max(-32768, min(32767, int(value))))
    return _integers(rate, rate * frame // 1000, len(samples)) + _pack("h", samples)


def quiet_call(rng: Random) -> bytes:
    return _speech(rng, rate=16_000, frame=10, seconds=12, pitch=120, noise=15)


def noisy_meeting(rng: Random) -> bytes:
    return _speech(rng, rate=32_000, frame=20, seconds=8, pitch=210, noise=150)


def _mutated(rng: Random, bases: str, rate: float) -> str:
    def changed(base: str) -> str:
        return rng.choice(["", rng.choice("ACGT"), base + rng.choice("ACGT")])

    return "".join(changed(base) if rng.random() < rate else base for base in bases)


def _sequencing(rng: Random, repeats: float, length: int, errors: float) -> bytes:
    """A genome with families of repeats and short tandem repeats, then reads of both strands."""

    def unique(size: int) -> str:
        return "".join(rng.choices("ACGT", (3, 2, 2, 3), k=size))

    def region() -> str:
        repeat = _mutated(rng, rng.choice(families), 0.05) if rng.random() < repeats else ""
        tandem = unique(rng.randint(1, 4)) * rng.randint(4, 12) if rng.random() < 0.2 else ""
        return unique(rng.randint(200, 2000)) + repeat + tandem

    def read() -> str:
        start = rng.randrange(len(genome) - length)
        bases = _mutated(rng, genome[start : start + rng.randint(length // 3, length)], errors)
        flipped = bases[::-1].translate(str.maketrans("ACGT", "TGCA"))
        return rng.choice([bases, flipped]) + "\n"

    families = [unique(rng.randint(300, 900)) for _ in range(6)]
    genome = _fill(150_000, region)
    return f"{genome}\n{_fill(500_000, read)}".encode()


def noisy_long_reads(rng: Random) -> bytes:
    return _sequencing(rng, repeats=0.1, length=12_000, errors=0.08)


def accurate_reads(rng: Random) -> bytes:
    return _sequencing(rng, repeats=0.5, length=3000, errors=0.005)
