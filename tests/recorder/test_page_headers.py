"""A header that says which page a request came from leaves the key only where the site answers alike."""

import secrets

from aiohttp import web

from tests.support.steps import click, take

ROUTER = """<script>
onclick = async event => {
  event.preventDefault();
  const to = event.target.pathname, from = location.pathname;
  const headers = HEADERS, hash = [...headers['next-url'] ?? ''].reduce((sum, each) => sum + each.charCodeAt(), 0);
  const answer = await fetch(`${to}?_rsc=${hash}`, {headers});
  out.textContent = answer.ok ? (await answer.json()).title : 'Missed';
  history.pushState(null, '', to);
};
</script><h1 id=out></h1>"""
NEXT = "{rsc: '1', 'next-url': from, 'next-router-state-tree': encodeURIComponent(JSON.stringify(from.split('/')))}"


def routed(paths, headers=NEXT, title=lambda request: f"Page {request.path}", vary="rsc"):
    """A site whose links are fetched by a router. Like Next.js, it corrects a hash of the headers by a redirect."""
    links = "".join(f"<a href={path}>{path}</a> " for path in paths)

    def answer(request):
        if "_rsc" not in request.query:
            return links + ROUTER.replace("HEADERS", headers)
        if int(request.query["_rsc"]) != (wanted := sum(request.headers.get("next-url", "").encode())):
            return web.Response(status=307, headers={"Location": f"{request.path}?_rsc={wanted}"})
        return web.json_response({"title": title(request), "id": secrets.token_hex(8)}, headers={"Vary": vary})

    return dict.fromkeys(["/", *paths], answer)


def link(path):
    return click(f"a[href='{path}']")


def shown(env, *paths):
    env.reset()
    return take(env, *map(link, paths))[0].text.splitlines()[-1]


def test_a_link_opens_from_any_page_after_a_few_probes_for_all_its_siblings(serve, record, make):
    paths = [f"/item/{number}" for number in range(1, 9)]
    origin = serve(routed(paths))
    env = make(record(origin, [*map(link, paths)]))
    assert shown(env, "/item/7") == "Page /item/7"
    assert shown(env, "/item/5", "/item/2") == "Page /item/2"
    assert sum(request.startswith("GET /item") for request in origin.requests) <= len(paths) + 16


def test_any_header_that_holds_the_pages_address_is_probed(serve, record, make):
    origin = serve(routed(["/kettle", "/teapot"], "{'hx-current-url': location.href}"))
    env = make(record(origin, [link("/kettle"), link("/teapot")]))
    assert shown(env, "/teapot") == "Page /teapot"


def test_a_page_that_one_other_page_intercepts_is_not_served_there(serve, record, make):
    def title(request):
        in_dialog = (request.path, request.headers.get("next-url")) == ("/photo", "/wall")
        return "Dialog" if in_dialog else f"Page {request.path}"

    paths = ["/about", "/blog", "/contact", "/wall", "/photo"]
    origin = serve(routed(paths, title=title, vary="rsc, next-url"))
    env = make(record(origin, [*map(link, ["/about", "/blog", "/wall", "/contact", "/photo"])]))
    assert shown(env, "/wall") == "Page /wall"
    assert shown(env, "/wall", "/photo") == "Missed"


def test_a_header_whose_presence_chooses_the_response_stays_in_the_key(serve, record):
    def title(request):
        return "Part" if "x-from" in request.headers else "Whole"

    origin = serve(routed(["/kettle", "/teapot"], "{'x-from': from}", title))
    assert record(origin, [link("/kettle"), link("/teapot")]).rules == 0
