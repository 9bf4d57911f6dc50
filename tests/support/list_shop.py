"""A shop with a sign-in, a search, a sorted list, a table and a basket from which things can be removed."""

from aiohttp import web

from tests.support.steps import click, fill

PASSWORD = "Tr0ub4dor-xk29"
TOOLS = {"Oak Trowel": 9, "Steel Trowel": 14, "Oak Rake": 21, "Slate Urn": 5}
SIGN_IN = [click("a[href='/login']"), fill("#user", "ada"), fill("#password", PASSWORD), click("#in")]


def routes():
    """Each visitor's basket is in a cookie, and begins with a gift."""
    names = list(TOOLS)

    def basket(request):
        return [int(number) for number in request.cookies.get("basket", "3").split(".") if number]

    def page(request, title, content):
        account = "Hello, ada" if "session" in request.cookies else "<a href=/login>Sign in</a>"
        links = "<a href=/>Home</a> <a href=/tools>Tools</a> <a href=/stock>Stock</a> <a href=/basket>Basket</a>"
        return f"<nav>{links} {account}<form action=/search><input name=q></form></nav><h1>{title}</h1>{content}"

    def listed(found):
        rows = "".join(f"<li><a href=/tool/{names.index(name)}>{name}</a> ${TOOLS[name]}</li>" for name in found)
        return f"<p>{len(found)} results</p><ul>{rows}</ul>"

    def tools(request):
        order = sorted(names, key=TOOLS.get) if request.query.get("sort") else names
        return page(request, "Tools", "<div><a href=/tools?sort=price>Lowest price</a></div>" + listed(order))

    def search(request):
        return page(request, "Results", listed([name for name in names if request.query["q"].lower() in name.lower()]))

    def stock(request):
        rows = "".join(f"<tr><td>{name}<td>{100 + 7 * price}" for name, price in TOOLS.items())
        return page(request, "Stock", f"<table><tr><th>Tool<th>In store{rows}</table>")

    def tool(request):
        name = names[number := int(request.path[-1])]
        form = f"<form method=post action=/add><input type=hidden name=tool value={number}><button>Add to basket</button></form>"
        return page(request, name, f"<dl><dt>Price<dd>${TOOLS[name]}</dl>{form}")

    def show_basket(request):
        held = basket(request)
        rows = "".join(f"<li>{names[number]}</li>" for number in held)
        total = f"<table><tr><th>Total<td>${sum(TOOLS[names[number]] for number in held)}</table>"
        remove = "<form method=post action=/remove><button id=remove>Remove the gift</button></form>"
        return page(request, "Basket", f"<ul>{rows}</ul>{total}{remove}")

    def going_to(path, **cookies):
        response = web.Response(status=303, headers={"Location": path})
        for name, value in cookies.items():
            response.set_cookie(name, value)
        return response

    async def add(request):
        return going_to("/basket", basket=".".join(map(str, [*basket(request), (await request.post())["tool"]])))

    form = "<form method=post action=/in><input id=user name=user><input id=password name=password type=password><button id=in>Go</button></form>"
    return {
        "/": lambda request: page(request, "Welcome", "<p>Tools for the garden.</p>"),
        "/login": lambda request: page(request, "Sign in", form),
        "/in": lambda request: going_to("/", session="k3J9x7Q1m5Zp8R2t"),
        "/tools": tools,
        "/search": search,
        "/stock": stock,
        "/basket": show_basket,
        "/add": add,
        "/remove": lambda request: going_to("/basket", basket=".".join(map(str, basket(request)[1:]))),
        **{f"/tool/{number}": tool for number in range(len(names))},
    }
