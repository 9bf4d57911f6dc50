import pytest

import weblica
from tests.support.list_shop import SIGN_IN, routes
from tests.support.origin import Origin
from tests.support.steps import click, goto

OAK = [click("a[href='/tools']"), click("a[href='/tool/0']"), click("text=Add to basket")]
STEEL = [click("a[href='/tools']"), click("a[href='/tool/1']"), click("text=Add to basket")]


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    """The running shop, and a snapshot that has the cheats' writes too."""
    origin = Origin(routes())
    flows = [[*SIGN_IN, *OAK], [*OAK, goto("/tool/0"), OAK[-1]], [*OAK, click("#remove")], STEEL]
    path = tmp_path_factory.mktemp("shop") / "shop.wacz"
    weblica.record(origin.url, path, flows=[{"steps": steps} for steps in flows], explore=14, rate=1000)
    yield origin, path
    origin.stop()
