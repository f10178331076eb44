import bz2
import csv
import gzip
import io
import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from fastreg.files import Role, scan

pytestmark = pytest.mark.usefixtures("small_blocks")
CONTENT = "x,y\n" + "".join(f"{i},{i / 4}\n" for i in range(400))
EXPECTED = {"x": list(range(400)), "y": [i / 4 for i in range(400)]}
COMPRESS = {
    "gz": gzip.compress,
    "BZ2": bz2.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("suffix", COMPRESS)
def test_compressed_files_whole_and_cut(suffix, write, read):
    packed = COMPRESS[suffix](CONTENT.encode())
    assert read(write(packed, f"data.csv.{suffix}")) == EXPECTED
    with pytest.raises(ValueError, match=r"line \d+: the file is truncated"):
        read(write(packed[:-20], f"data.csv.{suffix}"))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_quoted_line_ends_are_not_cut(line_end, write, read):
    labels = random.Random(0).choices(["a\nb", 'say "hi"\n1,2\nc', "plain", "ü,\nü"], k=400)
    content = io.StringIO()
    csv.writer(content, lineterminator=line_end).writerows(
        [("g", "y"), *zip(labels, range(400), strict=True)]
    )
    assert read(write(content.getvalue()), "g", "y") == {"g": labels, "y": list(range(400))}


def test_an_inch_mark_opens_no_quote(write, read):
    labels = ['5" pipe', *["rod"] * 400]
    assert read(write("g,y\n" + "".join(f"{label},1\n" for label in labels)), "g")["g"] == labels


def test_parts_repeat_and_decode_on_threads(write):
    source, roles = scan(write(CONTENT)), {"y": Role.NUMBER}
    with ThreadPoolExecutor(3) as pool:
        tables = list(pool.map(lambda part: part.decode(), source.parts(roles)))
    assert len(tables) > 3
    assert tables == [part.decode() for part in source.parts(roles)]


@pytest.mark.parametrize("encoding", ["utf-16", "cp949"])
def test_encodings(encoding, write, read):
    path = write(("g,y\n" + "강남구,1\n" * 200).encode(encoding))
    assert read(path, "g", encoding=encoding)["g"] == ["강남구"] * 200
    with pytest.raises(ValueError, match="encoding="):
        read(path, "g")


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (b"400", "line 402: 1 field.*skip_ragged=True"),
        (b"1,2,3\n4,5\n", "line 402: 3 field"),
        (b'1,"2\n3,4\n', "line 402: a quote is never closed"),
        (b"1,2\n\xb5,3\n", "line 403: .*encoding="),
        (b"Total,5\n\n", "line 402: .*skip_footer=1"),
    ],
)
def test_damage_is_placed(ending, message, write, read):
    with pytest.raises(ValueError, match=message) as error:
        read(write(CONTENT.encode() + ending), "y")
    assert "\n" not in str(error.value)


def test_options_leave_out_damage(write, read):
    assert read(write(CONTENT + "1,2,3\n400"), skip_ragged=True) == EXPECTED
    assert read(write(CONTENT + "Total,5\n\nExported today\n,\n"), skip_footer=2) == EXPECTED
    assert read(write("g,y\na,1\nTotal,1\n"), "g", skip_footer=0)["g"] == ["a", "Total"]


def test_only_wholly_empty_rows_are_dropped(write, read):
    assert read(write("x;y;z\n1;2;3\n;;\n;;4\nNA;NA;NA\n")) == {"x": [1, None, None], "y": [2, None, None]}
