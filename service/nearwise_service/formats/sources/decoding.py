"""From the bytes of a text file to its lines."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import partial
from typing import IO

from charset_normalizer import from_bytes

from nearwise.data.messages import quoted
from nearwise_service.formats.table import FormatError, Notes, TooLargeError

READ_BYTES = 1 << 20
SAMPLE = 1 << 15
LONGEST_LINE = 1 << 22

_UNICODE = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_NOT_FOR_FILES = {"idna", "punycode", "undefined", "unicode-escape", "raw-unicode-escape"}
_WESTERN = ["cp1252", "mac_roman", "cp850"]
_OTHERS = ["cp1251", "cp932", "gb18030", "cp949", "big5", "cp1250", "cp1253", "cp1254", "koi8_r"]
_WORD = re.compile(rb"[^\x00-\x20,;\"]+")
# Western text has accents one or two at a time, in the case of their word, and signs beside units.
_WESTERN_WORD = re.compile(
    r"""(?:[\x00-\x7f]
      | (?<![^\x00-\x7f]{2})(?:[ß-öø-üÿœ] | (?<![a-zß-ÿ])[À-ÖØ-ÜŒ])
      | [°µ\xa0] | (?<=[a-zA-Z])[²³](?![a-z]{2}) | (?<=[a-zA-Z])[\u2019·](?=[a-zA-Z])
      | (?<![a-zA-Z])[€£§±\u2013\u2014«“„‰\xd7] | [€®™»”“…ºª](?![a-z])
    )*""",
    re.VERBOSE,
)


def detect_encoding(stream: IO[bytes], given: str | None, notes: Notes) -> str:
    if given:
        try:
            io.TextIOWrapper(io.BytesIO(), given)
            if codecs.lookup(given).name in _NOT_FOR_FILES:
                raise LookupError
        except (LookupError, ValueError):
            raise FormatError(
                f"{quoted(given)} is not an encoding; try `encoding=cp1252`."
            ) from None
        return given
    stream.seek(0)
    head = stream.read(4096)
    match = from_bytes(head, cp_isolation=_UNICODE).best() if b"\0" in head else None
    if match and match.encoding != "utf_8":
        return match.encoding
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", head)) > len(head) / 50:
        raise FormatError(
            "This is not a table. The formats are CSV, TSV, JSON Lines, xlsx, Parquet and Arrow."
        )
    return "utf-8" if _is_utf8(stream) else _guess(_foreign_words(stream), notes)


def text_lines(stream: IO[bytes], encoding: str, newline: str | None = None) -> Iterator[str]:
    """The lines from the start. By default, any line end is turned into a newline."""
    stream.seek(0)
    text, count = io.TextIOWrapper(stream, encoding, newline=newline), 0
    try:
        for count, line in enumerate(iter(partial(text.readline, LONGEST_LINE + 1), ""), 1):
            if len(line) > LONGEST_LINE:
                raise TooLargeError(f"Line {count} is longer than {LONGEST_LINE:,} characters.")
            yield line.replace("\ufeff", "")
    except UnicodeError as error:
        raise FormatError(
            f"The text after line {count} is not {encoding}. Save the file as UTF-8, "
            "or name its encoding, as in `encoding=cp1252`."
        ) from error
    finally:
        if not text.closed:
            text.detach()  # Or else it would close the stream.


def _is_utf8(stream: IO[bytes]) -> bool:
    stream.seek(0)
    try:
        for _ in codecs.iterdecode(iter(lambda: stream.read(READ_BYTES), b""), "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True


def _foreign_words(stream: IO[bytes]) -> list[bytes]:
    """Distinct words outside ASCII. Digits would only mislead a detector."""
    stream.seek(0)
    words: dict[bytes, None] = {}
    while len(words) < 1000 and (block := stream.read(READ_BYTES) + stream.readline(SAMPLE)):
        if not block.isascii():
            words |= {word[:200]: None for word in _WORD.findall(block) if not word.isascii()}
    return list(words)[:1000]


def _reads_as_western(word: bytes, encoding: str) -> bool:
    return bool(_WESTERN_WORD.fullmatch(word.decode(encoding, "replace")))


def _guess(words: list[bytes], notes: Notes) -> str:
    # No one call will do: charset-normalizer and chardet misread short Western exports with units
    # such as m³/h, and chardetng misreads Mac Roman, cp850 and short Polish.
    broken = [word for word in words if "\ufffd" in word.decode("utf-8", "replace")]
    if len(broken) < len(words) and all(_reads_as_western(word, "cp1252") for word in broken):
        raise FormatError(
            "The file mixes UTF-8 with another encoding. Save it again as UTF-8, or set "
            "`encoding=cp1252` to read it all as that."
        )
    western = (name for name in _WESTERN if all(_reads_as_western(word, name) for word in words))
    encoding = next(western, None)
    if not encoding:
        best = from_bytes(b" ".join(words), cp_isolation=["cp1252", *_OTHERS]).best()
        encoding = best.encoding if best else "latin-1"
    examples = quoted(*(word.decode(encoding, "replace") for word in words[:3]))
    notes.say(
        f"The text is not UTF-8, and is read as {encoding}: {examples}. "
        "If that looks wrong, set `encoding=NAME`."
    )
    return encoding
