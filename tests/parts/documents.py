"""Random documents of each format, and readers for them that share no code with the splitters."""

import csv
import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from xml.dom import minidom
from xml.sax.saxutils import escape, quoteattr

_WORDS = [
    "a",
    "bolt",
    "Zürich",
    "€",
    " ",
    '"',
    '""',
    "'",
    ",",
    ";",
    "\t",
    "|",
    "\\",
    "]",
    "}",
    "<",
    "/>",
    "&",
]
_BREAKS = ["\n", "\r\n", "\r"]
_ENCODINGS = [  # The setting, the codec that writes, and the byte order mark.
    (None, "utf-8", ""),
    (None, "utf-8", "\ufeff"),
    ("cp1252", "cp1252", ""),
    ("utf-16", "utf-16-le", "\ufeff"),
    ("utf-16", "utf-16-be", "\ufeff"),
    ("utf-32-le", "utf-32-le", ""),
]


@dataclass
class Document:
    data: bytes
    settings: dict
    records: list
    """What was written."""
    read: Callable[[str], list]
    """The records in a part's text."""


def text_of(part):
    return part.body.decode(part.content_type.partition("charset=")[2] or "utf-8")


def _value(chance, codec, breaks=_BREAKS):
    words = _WORDS + breaks + ([] if codec == "cp1252" else ["😀", "\u2028", "\x85", "\u0a0d"])
    return "".join(chance.choices(words, k=chance.choice([0, 1, 2, 5, 30])))


def _lines(chance, codec):
    records = [_value(chance, codec, []) + "x" + chance.choice(_BREAKS) for _ in range(chance.randrange(25))]
    if records and chance.random() < 0.5:
        records[-1] = records[-1].rstrip("\r\n")
    text = "".join(chance.choice(["", "", "", "\r\n", " \t\n"]) + record for record in records)
    return text, {}, records, lambda text: list(io.StringIO(text, newline=""))


def _csv(chance, codec):
    separator, ending = chance.choice(",;\t|:"), chance.choice(_BREAKS)
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    header = [f"c{number}{_value(chance, codec)}" for number in range(chance.randint(1, 4))]
    rows = [[_value(chance, codec) for _ in header] for _ in range(chance.randrange(25))]
    rows = [row for row in rows if len(row) > 1 or not row[0].isspace()]

    def written(row, quoting):
        line = io.StringIO()
        csv.writer(line, delimiter=separator, quoting=quoting).writerow(row)
        return line.getvalue().removesuffix("\r\n")

    def read(text):
        its_header, *its_rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
        assert its_header == header
        return its_rows

    lines = [written(header, csv.QUOTE_ALL), *(written(row, quoting) for row in rows)]
    text = "".join(ending * chance.choice([1, 1, 1, 3]) + line for line in lines)
    text = text.removeprefix(ending) + chance.choice(["", ending])
    if separator != ":" and len(header) > 1 and chance.random() < 0.7:
        return text, {}, rows, read
    if chance.random() < 0.5:
        return f"sep={separator}{ending}{text}", {}, rows, read
    return text, {"separator": separator}, rows, read


def _json(chance, codec):
    def value(depth):
        kind = chance.randrange(5 if depth < 3 else 3)
        if kind == 0:
            return chance.choice([None, True, False, 0, -12345, 10**30, 1.5e-300, -0.25])
        if kind < 3:
            return _value(chance, codec)
        items = [value(depth + 1) for _ in range(chance.randrange(4))]
        return items if kind == 3 else {_value(chance, codec): item for item in items}

    whole = records = [value(0) for _ in range(chance.randrange(25))]
    path = chance.choice([[], ["orders"], ["dätä", "or.ders"]])
    for key in reversed(path):
        whole = {"before": [value(0), {key: [1]}], key: whole, "after": value(0)}
    text = json.dumps(
        whole,
        ensure_ascii=chance.random() < 0.3,
        indent=chance.choice([None, 2, "\t"]),
        separators=chance.choice([(",", ":"), (" , ", " : ")]),
    )
    text = text.replace("\n", chance.choice(_BREAKS)) + chance.choice(["", "\n"])
    return text, {"at": ".".join(path) or None}, records, json.loads


def _xml(chance, codec):
    def filler():
        return chance.choice(["", "", *_BREAKS, "<!-- <order> -->", "<?note </order>?>"])

    def element(name, depth):
        start = f"<{name} p:note={quoteattr(_value(chance, codec))}{chance.choice(['', ' ', chr(10)])}"
        if chance.random() < 0.3:
            return start + "/>"
        inner = [escape(_value(chance, codec)), filler(), "<![CDATA[</order><order/>]]>"]
        inner += [element(each, depth + 1) for each in ("order", "p:item") if depth < 2]
        return (
            f"{start}>{''.join(chance.sample(inner, chance.randrange(3)))}</{name}{chance.choice(['', ' '])}>"
        )

    def some():
        names = chance.choices(["order", "p:order"], k=chance.randint(1, 8))
        return "".join(filler() + element(name, 0) for name in names)

    def read(text):
        return list(_orders(minidom.parseString(text).documentElement, ()))

    at = chance.choice([None, "order"])
    groups = [f'<day xmlns:p="urn:{day}" n=">">{some()}</day><other/>' for day in range(3)]
    inner = "".join(chance.sample([*groups, some()], chance.randint(1, 4))) if at else some()
    text = f'{filler()}<all xmlns="urn:all" xmlns:p="urn:p">{inner}{filler()}</all>{filler()}'
    declared = {"cp1252": "windows-1252"}.get(codec, codec[:6])
    declaration = chance.choice(["", f'<?xml version="1.0" encoding="{declared}"?>'])
    return declaration + text, {"at": at}, read(text), read


def _orders(parent, around):
    """Each with the tags around it, and its names resolved."""
    around += (_tag(parent),)
    for child in parent.childNodes:
        if child.localName == "order":
            yield around, [_tag(each) for each in [child, *child.getElementsByTagName("*")]], child.toxml()
        elif child.nodeType == child.ELEMENT_NODE:
            yield from _orders(child, around)


def _tag(element):
    return element.namespaceURI, element.localName, dict(element.attributes.itemsNS())


_WRITERS = {"lines": _lines, "csv": _csv, "json": _json, "xml": _xml}
FORMATS = tuple(_WRITERS)


def document(split, chance):
    encoding, codec, mark = chance.choice(_ENCODINGS)
    text, settings, records, read = _WRITERS[split](chance, codec)
    return Document(
        (mark + text).encode(codec), {"split": split, "encoding": encoding, **settings}, records, read
    )
