"""What a run says beside its scores, and what a model is told of a flow."""

from weblica.core.actions import Click
from weblica.core.episode import Episode, Screen, Turn, Verdict
from weblica.rollout.runs.scores import format_errors, score
from weblica.synth.propose.job import DescribedStep, Survey, SurveyedPage

SCREEN = Screen(hash="0" * 32, url="https://teas.example/")


def failure(**fields):
    names = {"benchmark": "b", "task_id": "t", "attempt": 0, "digest": None, "seed": 0, "start": SCREEN}
    return Episode(**names, ending="stopped", verdict=Verdict(outcome="failure", by="checks"), **fields)


def test_a_refused_write_is_counted_and_stays_a_failure():
    found = score([failure(write_refused=True), failure()])
    assert (found.write_refused, found.failure, found.success_rate) == (1, 2, 0)


def test_the_commonest_format_error_is_named():
    turns = [Turn(error=error, screen=SCREEN) for error in ("two actions", "no action", "no action")]
    turns += [Turn(actions=(Click(x=1, y=1),), error="it missed", screen=SCREEN)] * 3
    assert format_errors([failure(turns=turns)]) == [
        "Replies that could not be parsed: 3. The commonest error (2): no action"
    ]


def test_pages_and_the_screens_of_flows_share_one_limit():
    flow = [DescribedStep({"do": "click", "on": "button Send"}, "Z" * 9000)] * 3
    shown = Survey([flow], [SurveyedPage("https://teas.example/", "Teas", "Q" * 9000, {})]).to_prompt(3000)
    assert (shown.count("Q"), shown.count("Z")) == (2000, 999) and '"on": "button Send"' in shown
