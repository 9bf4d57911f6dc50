"""`weblica train` with an app behind the snapshot."""

import weblica
from tests.support import tiny_models
from tests.support.command import invoke
from tests.train.test_runs import flags


def test_training_plays_on_the_app_and_grows_the_snapshot(site, tmp_path):
    weblica.save_tasks(tasks := tmp_path / "tasks.jsonl", [site.task("a", [], "Hello", url="/enter/here")])
    chosen = flags(tiny_models.llama(tmp_path / "model"), steps=1, envs=2, algorithm={"groups": 1, "group_size": 2})
    done = invoke("train", tasks, "-o", tmp_path / "run", "--app", site.command(), *chosen)
    assert done.exit_code == 0, done.stderr
    assert site.manifest.grown_from and not site.running and not list(tmp_path.glob("*.partial"))
