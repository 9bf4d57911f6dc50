"""The wheel holds everything: installed away from the checkout, it runs the demo."""

import site
import subprocess
import sys
import venv
import zipfile

from tests.support.paths import ROOT


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_built_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name.split("/")[0] for name in archive.namelist() if ".dist-info" not in name} == {"weblica"}
        assert {"weblica/py.typed", "weblica/browser/scripts/watch.js", "weblica/synth/kit/fonts/OFL.txt"} <= set(
            archive.namelist()
        )

    venv.create(home := tmp_path / "venv", symlinks=True)
    run(sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "--no-deps", "--no-index", wheel)
    # The dependencies are borrowed. A folder added this way has its own .pth files ignored, the checkout's among them.
    [packages] = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    where = run(home / "bin/python", "-c", "import weblica.recorder as part; print(part.__file__)", cwd=tmp_path)
    assert where.startswith(str(packages))

    assert "5 of 5, to the pixel" in run(home / "bin/weblica", "demo", cwd=tmp_path)
    assert (tmp_path / "weblica-demo/shop.wacz").is_file()
