"""A file that was fetched by one range serves every other."""

import wave

import pytest
from aiohttp import web

import weblica
from tests.support.panel import missed, panel, presses, shown
from tests.support.steps import WAIT
from weblica.recorder import whole_files
from weblica.snapshots.verify import require_sound

PAPER = b"".join(b"%07d " % place for place in range(600_000))
RANGE = "text('/paper.pdf', {headers: {Range: 'bytes=%s'}})"
SCRIPTS = {
    "start": RANGE % "0-6",
    "middle": RANGE % "2400000-2400006",
    "end": RANGE % "-8",
    "all": "(await text('/paper.pdf')).length",
}


@pytest.fixture
def paper(tmp_path):
    (tmp_path / "paper.pdf").write_bytes(PAPER)
    return lambda request: web.FileResponse(tmp_path / "paper.pdf")


def test_any_range_is_served(serve, record, make, paper, tmp_path):
    origin = serve({"/": panel(SCRIPTS), "/paper.pdf": paper})
    recorded = record(origin, presses("start"), stop=False)
    require_sound(tmp_path / recorded.path, lambda line: None)
    fetched = origin.requests.count("GET /paper.pdf")
    again = weblica.record(into=recorded.path, flows=[{"steps": presses("middle")}])
    assert origin.requests.count("GET /paper.pdf") == fetched + 1
    origin.stop()
    env = make(again)
    assert [shown(env, name) for name in SCRIPTS] == ["0000000", "0300000", "0599999", str(len(PAPER))]
    assert recorded.warnings == []


@pytest.mark.parametrize("bound", ["LARGEST_FILE", "MOST_BYTES"])
def test_a_file_beyond_the_bound_is_left_with_a_warning(serve, record, make, paper, monkeypatch, bound):
    monkeypatch.setattr(whole_files, bound, 1 << 20)
    origin = serve({"/": panel(SCRIPTS), "/paper.pdf": paper})
    recorded = record(origin, presses("start"))
    assert origin.requests.count("GET /paper.pdf") == 1
    assert "recorded only in part" in recorded.warnings[0]
    assert missed(make(recorded), "middle")["reason"] == "this part of the file was not recorded"


def test_a_file_that_has_changed_is_not_mixed_with_the_recorded_one(serve, record, make):
    versions = iter([PAPER])

    def paper(request):
        part = request.http_range
        headers = {"Content-Range": f"bytes {part.start}-{part.stop - 1}/{len(PAPER)}"}
        return web.Response(status=206, body=next(versions, PAPER[::-1])[part], headers=headers)

    env = make(record(serve({"/": panel(SCRIPTS), "/paper.pdf": paper}), presses("start")))
    assert shown(env, "start") == "0000000"
    assert missed(env, "middle")


def test_a_sound_that_the_player_only_began_is_whole(serve, record, make, tmp_path):
    with wave.open(str(path := tmp_path / "talk.wav"), "wb") as sound:
        sound.setparams((2, 2, 44_100, 0, "NONE", ""))
        sound.writeframes(bytes(40 << 20) + b"Last")
    start = (
        panel({"end": "text('/talk.wav', {headers: {Range: 'bytes=-4'}})"}) + "<audio preload=metadata src=/talk.wav>"
    )
    origin = serve({"/": start, "/talk.wav": lambda request: web.FileResponse(path)})
    assert shown(make(record(origin, [WAIT])), "end") == "Last"
