import pyarrow as pa
import pytest

from fastreg.files import Role, blocks, scan, text

ROLES = {"y": Role.NUMBER, "g": Role.KEY, "f": Role.LEVEL}


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a file, and returns its path."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read():
    """Reads columns into lists. `y` is a response, `g` a key, `f` a factor, any other name a bare term."""

    def read(source, *names, unread=0, **options):
        roles = {name: ROLES.get(name, Role.TERM) for name in names or ("x", "y")}
        source = scan(source, **options)
        parts = list(source.parts(roles))
        assert sum(part.nbytes for part in parts) == source.total_bytes() - unread
        table = pa.concat_tables(part.decode() for part in parts)
        assert table.column_names == list(roles)
        return table.to_pydict()

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a few kilobytes span many blocks."""
    monkeypatch.setattr(blocks, "READ_BYTES", 97)
    monkeypatch.setattr(blocks, "TAIL_BYTES", 64)
    monkeypatch.setattr(text, "BLOCK_BYTES", 500)
    monkeypatch.setattr(text, "SURVEY_BYTES", 300)
