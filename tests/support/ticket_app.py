"""A site on which no two instances agree to the letter: it draws ids and tokens, shows its clock and names its port.

Run it as `python ticket_app.py PORT LOG [GREETING]`. Each start adds the process's id to the file LOG.
"""

import html
import os
import secrets
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

PASSWORDS = {"ada": "ada's real pass&word", "bob": "another-secret-9"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()))
        user = SESSIONS.get((self.headers["Cookie"] or "").removeprefix("session="))
        if self.path == "/die":
            os._exit(7)
        if self.path == "/locked":
            return self.send_error(500)
        if self.path.startswith("/enter") and form:
            if PASSWORDS.get(form.get("u")) != form.get("p"):
                return self.page(f"Wrong password: {html.escape(form['p'])}" + SIGN_IN)
            SESSIONS[session := secrets.token_hex(16)] = form["u"]
            return self.redirect("/", **{"Set-Cookie": f"session={session}; HttpOnly"})
        if self.path.startswith("/enter") or not user:
            return self.page(SIGN_IN)
        if form and form.get("guard") != GUARD:
            return self.page("Forged.")
        if form:
            TICKETS[name := str(uuid.uuid4())] = form["text"]
            return self.redirect(f"/ticket/{name}")
        if self.path == "/close/all":
            TICKETS.clear()
        if self.path.startswith("/ticket/"):
            name, _, view = self.path.removeprefix("/ticket/").partition("/")
            more = f"<a href=/ticket/{name}/history>History</a>"
            return self.page(f"Opened by {user}." if view else f"Ticket: {html.escape(TICKETS[name])} {more}")
        new = f"<form method=post action=/new><input type=hidden name=guard value={GUARD}><input name=text></form>"
        self.page(f"{GREETING}, {user}. Tickets: {html.escape(', '.join(TICKETS.values()))}. At {self.path} {new}")

    do_POST = do_GET

    def page(self, content):
        home = f"<a href=http://127.0.0.1:{PORT}/>Home</a> <a href=/about>About</a>"
        body = f"<link rel=icon href=data:,>{home}<p>{content}<p>{time.strftime('%H:%M:%S')}.{time.time_ns()}".encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def redirect(self, path, **headers):
        self.send_response(303)
        for name, value in {"Location": f"http://127.0.0.1:{PORT}{path}", "Content-Length": "0", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    PORT, GREETING = int(sys.argv[1]), (*sys.argv[3:], "Hello")[0]
    SIGN_IN = "<form method=post action=/enter><input name=u><input type=password name=p><button>Enter</button></form>"
    SESSIONS, TICKETS, GUARD = {}, {}, secrets.token_hex(12)
    with open(sys.argv[2], "a") as log:
        print(os.getpid(), file=log)
    ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
