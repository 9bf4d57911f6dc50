"""A small site with one state for all visitors: totals, a message shown once, a GET that writes, and free text.

Run it as `python stateful_shop.py PORT` for `--app`. In a test, `Shop.answer` is the oracle.
"""

import html
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

NAMES = [f"{make} {thing}" for thing in ("Kettle", "Teapot", "Ladle") for make in ("Copper", "Steel", "Clay", "Enamel")]
PRICES = [(number * 7) % 11 + 2 for number in range(len(NAMES))]
MAILS = ("Welcome", "Your invoice", "Spring sale")


class Shop:
    def __init__(self):
        self.cart, self.notes, self.opened, self.message = [], [], set(), ""

    def answer(self, method, address, form=None):
        """The status, and the page or where it redirects."""
        parts = urlsplit(address)
        query, (_, section, *rest) = dict(parse_qsl(parts.query)), parts.path.split("/")
        number = int(rest[0]) if rest and rest[0].isdigit() else None
        if method == "POST":
            return 303, self._add(number) if section == "add" else self._note(form["text"])
        if section == "briefe" and number is not None:
            self.opened.add(number)
            return 200, self._page(MAILS[number], "<p>Dear customer, hello.</p>")
        if section == "item" and number is not None:
            left = 3 - self.cart.count(number)
            buy = f"<form method=post action=/add/{number}><button>Add to cart</button></form>"
            return 200, self._page(NAMES[number], f"<p>${PRICES[number]}, {left} left</p>{buy}")
        pages = {
            "": self._home,
            "search": self._search,
            "cart": self._cart,
            "notes": self._notes,
            "briefe": self._inbox,
        }
        return (200, pages[section](query)) if section in pages else (404, "No such page")

    def _add(self, number):
        self.cart.append(number)
        self.message = f"{NAMES[number]} has been added."
        return f"/item/{number}"

    def _note(self, text):
        self.notes.append(text)
        return "/notes"

    def _home(self, query):
        order = sorted(
            range(len(NAMES)), key={"price": PRICES, "name": NAMES}.get(query.get("by"), NAMES[::-1]).__getitem__
        )
        options = "".join(f"<option {'selected' * (query.get('by') == by)}>{by}" for by in ("any", "price", "name"))
        return self._page(
            "Shop", f"<form action=/><select name=by onchange=form.submit()>{options}</select></form>{_list(order)}"
        )

    def _search(self, query):
        words = query.get("q", "").lower().split()
        found = [number for number, name in enumerate(NAMES) if all(word in name.lower() for word in words)]
        return self._page("Search", f"<p>{len(found)} for “{html.escape(query.get('q', ''))}”</p>{_list(found)}")

    def _cart(self, query):
        return self._page("Cart", _list(self.cart))

    def _notes(self, query):
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        return self._page("Notes", f"<ol>{notes}</ol><form method=post action=/note><input name=text id=note></form>")

    def _inbox(self, query):
        rows = (
            f"<li><a href=/briefe/{n}>{name}</a>{' (new)' * (n not in self.opened)}</li>"
            for n, name in enumerate(MAILS)
        )
        return self._page("Inbox", f"<ul>{''.join(rows)}</ul>")

    def _page(self, title, content):
        message, self.message = self.message, ""
        total, unread = sum(PRICES[number] for number in self.cart), len(MAILS) - len(self.opened)
        return f"""<!doctype html><meta charset=utf-8><title>{title}</title><link rel=icon href=data:,>
<nav><a href="/">Shop</a> <a href="/cart">Cart</a> <b>${total}</b> <a href="/notes">Notes</a> <a href="/briefe">Inbox</a> <i>{unread} unread</i></nav>
<form action=/search><input name=q></form>{f"<aside>{message}</aside>" * bool(message)}<h1>{title}</h1>{content}"""


def _list(numbers):
    return "<ul>" + "".join(f'<li><a href="/item/{n}">{NAMES[n]}</a></li>' for n in numbers) + "</ul>"


def server(port):
    """A server whose `shop` may be replaced."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()))
            status, text = self.server.shop.answer(self.command, self.path, form)
            self.server.requests.append(f"{self.command} {self.path}")
            self.send_response(status)
            self.send_header(*(("Location", text) if status == 303 else ("Content-Type", "text/html")))
            self.end_headers()
            self.wfile.write(b"" if status == 303 else text.encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    made = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    made.shop, made.requests = Shop(), []
    return made


if __name__ == "__main__":
    server(int(sys.argv[1])).serve_forever()
