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
    assert read(write(CONTENT + "1,2,3\n400"), skip_ragged=True) == {
        name: [*values, None, None] for name, values in EXPECTED.items()
    }
    assert read(write(CONTENT + "Total,5\n\nExported today\n,\n"), skip_footer=2) == EXPECTED
    assert read(write("g,y\na,1\nTotal,1\n"), "g", skip_footer=0)["g"] == ["a", "Total"]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_blank_rows_keep_their_place_except_at_the_end(delimiter, write, read):
    content = "x,y\n,\n1,2\n\n" + ",\n" * 700 + '"",""\n3,4\nNA,NA\n' + ",\n" * 700
    expected = [None, 2, *[None] * 701, 4, None]
    assert read(write(content.replace(",", delimiter)))["y"] == expected


@pytest.mark.parametrize("names", [("x", "y"), ("g",), ("2020",)])
@pytest.mark.parametrize("delimiter", ", ")
def test_headers_repeat_at_every_place_in_a_block(names, delimiter, write, read):
    rows = [f"{i},{i},k,{i}\n" for i in range(600)]
    top = "\ufeffStarted {}:05\nx,y,g,2020\nm,s,-,-\n"
    content = "".join(top.format(i) * (i % 37 == 0) + row for i, row in enumerate(rows))
    expected = {name: ["k"] * 600 if name == "g" else list(range(600)) for name in names}
    assert read(write(content.replace(",", delimiter)), *names) == expected


@pytest.mark.parametrize("place", ["x,y", "\n7,", "\n200,"])
def test_nul_padding_between_rows(place, write, read):
    padded = place.replace("\n", "\n" + "\0" * 900) if "\n" in place else "\0" * 900 + place
    content = CONTENT.replace(place, padded) + "\0" * 200_000
    assert read(write(content)) == EXPECTED
    assert read(write(gzip.compress(content.encode()), "data.csv.gz"), "x")["x"] == EXPECTED["x"]


@pytest.mark.parametrize("torn", ["2\0\0\0" + "01,50.25", "200,\0\0" + "7", "200\0\0"])
def test_nuls_do_not_join_two_rows(torn, write, read):
    path = write(CONTENT.replace("200,50.0", torn))
    with pytest.raises(ValueError, match="line 202: .*skip_ragged=True"):
        read(path, "y")
    assert read(path, skip_ragged=True)["y"][199:202] == [49.75, None, 50.25]


def test_late_rows_may_omit_their_last_fields(write, read):
    assert read(write(CONTENT + "400\n# restart\n401,1\n"))["y"][-3:] == [99.75, None, 1]
