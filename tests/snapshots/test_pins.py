"""A digest that a task pins is held against the file's content."""

import shutil

import pytest

import weblica
from tests.support.forging import members, pack, resealed
from tests.support.made import made
from weblica.snapshots.library import find
from weblica.snapshots.library.find import find_snapshot
from weblica.snapshots.library.library import add_to_library, library_path


@pytest.fixture
def digest(tmp_path, monkeypatch):
    """That of good.wacz. forged.wacz claims it too."""
    monkeypatch.setenv("WEBLICA_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    good = made(tmp_path / "good.wacz", b"Price 12")
    made(tmp_path / "other.wacz", b"Price 99")
    pack(tmp_path / "forged.wacz", resealed(members(tmp_path / "other.wacz"), weblica_digest=good))
    return good


def test_a_file_that_only_claims_the_digest_is_not_played(digest):
    task = weblica.Task(id="t", instruction="Look", snapshot={"path": "forged.wacz", "digest": digest})
    with pytest.raises(weblica.InputError, match="forged.wacz claims that digest but is not sound"):
        weblica.make(task)
    add_to_library("forged.wacz")
    for source, pinned in (("absent.wacz", digest), (digest, None)):
        with pytest.raises(weblica.InputError, match="claims that digest"):
            find_snapshot(source, pinned)
    add_to_library("good.wacz")
    assert find_snapshot("forged.wacz", digest) == find_snapshot(digest) == library_path(digest)


def test_a_file_is_verified_once_until_it_changes(digest, monkeypatch):
    verified, verify = [], find.verify
    monkeypatch.setattr(find, "verify", lambda path: verified.append(path.name) or verify(path))
    for _ in range(2):
        assert find_snapshot("good.wacz", digest).name == "good.wacz"
        find._require_digest.cache_clear()  # as in another process
    assert verified == ["good.wacz"]
    shutil.copy("forged.wacz", "good.wacz")
    with pytest.raises(weblica.InputError, match="claims that digest"):
        find_snapshot("good.wacz", digest)
