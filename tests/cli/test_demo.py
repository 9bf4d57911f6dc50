import json

import pytest

from tests.support.command import invoke, refusal
from tests.support.steps import click, take


@pytest.mark.long
def test_the_demo_proves_its_replay_and_leaves_a_snapshot_with_a_working_cart(tmp_path, make):
    done = invoke("demo", "-o", tmp_path / "new/demo", "--json")
    proof = json.loads(done.stdout)
    assert done.exit_code == 0 and proof["ok"] and proof["exact"] and proof["as_recorded"]
    assert (proof["identical"], proof["identical_episodes"], proof["misses"]) == (True, proof["episodes"], 0)
    assert len(proof["tasks"]) == 10
    screens = {path.read_bytes() for path in (tmp_path / "new/demo").glob("step-*.png")}
    assert len(screens) == proof["steps"] + 1

    env = make(proof["snapshot"])
    assert env.first[0].screenshot in screens
    assert "Cart 1" in take(env, click("text=Jasmine Pearls"), click("#add"))[0].text
    assert "Cart 0" in env.reset()[0].text


def test_the_demo_overwrites_nothing(tmp_path):
    (flow := tmp_path / "flow.json").write_text("mine")
    assert "exists" in refusal(2, "demo", "-o", tmp_path)
    assert "exists" in refusal(2, "demo", "-o", flow)
    assert flow.read_text() == "mine"
