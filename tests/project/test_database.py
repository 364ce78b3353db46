import sqlite3
from contextlib import closing
from pathlib import PureWindowsPath
from urllib.parse import unquote, urlsplit

from terrablink.files import to_sqlite_uri
from terrablink.project.storage.database import Database


def test_the_address_of_a_file_on_a_windows_share_names_no_host():
    file = PureWindowsPath(r"\\server\share\a b#1.blink\project.sqlite")
    address = urlsplit(to_sqlite_uri(file, "rw"))
    assert (address.netloc, unquote(address.path), address.query) == ("", str(file), "mode=rw")


def test_a_path_with_awkward_letters_opens(tmp_path):
    file = tmp_path / "é 100%#.sqlite"
    with closing(sqlite3.connect(to_sqlite_uri(file, "rwc"), uri=True)) as db:
        db.execute("CREATE TABLE t (a)")
    assert file.exists()


def test_commits_flush_the_drives_cache(tmp_path):
    with closing(Database(tmp_path / "project.sqlite", "create")) as database:
        assert database.rows("PRAGMA fullfsync") == [(1,)]
