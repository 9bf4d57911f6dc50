"""The secrets that the user gave, those of well-known shapes, and who may read the files that keep them."""

import base64
import json
import os
import random
import string
from datetime import UTC, datetime
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings, strategies as st

from tests.support.leaks import is_private, leaks
from tests.support.steps import click, fill
from weblica.core.errors import InputError
from weblica.core.exchange import Exchange, Moment, Request
from weblica.core.task import Task
from weblica.recorder.recover import recover
from weblica.recorder.task_secrets import masked_task, shareable
from weblica.snapshots.exporter import export
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.manifest import Manifest
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot
from weblica.snapshots.library.library import library_path
from weblica.snapshots.redaction import MASK, Given, Mask, redacted
from weblica.snapshots.redaction.given import save_given
from weblica.snapshots.redaction.multi_search import MultiSearch

SITE = "http://127.0.0.1:1"
HTML, JSON = (("Content-Type", "text/html"),), (("Content-Type", "application/json"),)


def drawn(size, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(f"{size}{alphabet}").choices(alphabet, k=size))


def spooled(folder, *exchanges):
    """From (request or path, text of the answer)."""
    spool = Spool.create(folder / "x.wacz.partial", Manifest(start_url=SITE, started=datetime.now(UTC), seed=1))
    for order, (request, text) in enumerate(exchanges):
        request = Request("GET", SITE + request, (), b"") if isinstance(request, str) else request
        spool.add(Exchange(request, 200, HTML, spool.add_body(text.encode()), asked=Moment(order)))
    return spool


def stored(spool, **options):
    """Each exchange's address, request body and answer, once they are redacted."""
    with redacted(spool, **options) as clean:
        return [(e.request.url, e.request.body.decode(), read_body(clean, e.body).decode()) for e in clean.exchanges()]


def posting(**fields):
    return Request("POST", f"{SITE}/in", JSON, json.dumps(fields, ensure_ascii=False).encode())


@pytest.mark.parametrize(
    ("options", "text", "masked"),
    [
        ({"headers": {"X-Gate": "k8Jd02mZqP71"}}, "with k8Jd02mZqP71.", "with *."),
        ({"headers": {"X-Gate": "open sesame, said Ali"}}, "open+sesame%2C+said+Ali", "*"),
        ({"headers": {"Authorization": "Bearer k8Jd02mZ"}}, "token k8Jd02mZ", "token *"),
        ({"headers": {"Authorization": "Basic dGVhbTpodW50ZXIy"}}, "team has hunter2", "team has *"),
        ({"headers": {"Cookie": "lang=en; s=Zx81kkQp0"}}, "en Zx81kkQp0", "en *"),
        ({"headers": {"X-Api-Key": "demo"}}, "a demo of x-api-key: demo", "a demo of x-api-key: *"),
        (
            {"headers": {"X-Tenant": "acme-corp"}},
            'acme-corp.com "X-Tenant":"acme-corp"',
            'acme-corp.com "X-Tenant":"*"',
        ),
        ({"headers": {"X-Team": "blue", "Accept-Language": "de-CH,de;q=0.9"}}, "X-Team: blue de-CH,de;q=0.9", None),
        ({"headers": {"X-Api-Version": "v2.10.3456", "User-Agent": "Bot/1.2b3"}}, "v2.10.3456 Bot/1.2b3", None),
        ({"proxy": "me:p%40ss w0rd@proxy:3128"}, "p@ss w0rd", "*"),
        ({"proxy": "http://admin:admin@proxy"}, "admin at http://admin:admin@proxy", "admin at http://admin:*@proxy"),
        ({"proxy": "http://me:a@b1cd2@proxy"}, "http://me:a@b1cd2@proxy", "http://me:*@proxy"),
        ({"storage_state": {"cookies": [{"name": "sid", "value": "s3ss10n-v4lue"}]}}, "s3ss10n-v4lue", "*"),
    ],
)
def test_what_the_user_gave_is_masked_and_a_setting_is_not(options, text, masked):
    assert Mask(Given.of(options)).text(text) == (masked or text).replace("*", MASK)


def test_the_environments_secrets_are_masked_and_placeholders_are_not(monkeypatch):
    variables = {"WEBLICA_PASSWORD": "admin", "WEBLICA_TOKEN": "t0k3n-of-mine", "OPENAI_API_KEY": "not-needed"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    sent = {"form.user": "admin", "form.password": "admin", "texts": ["t0k3n-of-mine", "not-needed", 3]}
    assert Mask().json(sent) == {"form.user": "admin", "form.password": MASK, "texts": [MASK, "not-needed", 3]}


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.text('aZ7 &"/+%é@:\\', min_size=5, max_size=20), st.sampled_from([str, quote, quote_plus, json.dumps]))
def test_a_password_is_masked_in_each_spelling(rest, spell):
    password = f"q1-{rest}"
    assert Mask(Given(passwords=(password,))).text(spell(f"({password})")) == spell(f"({MASK})")


def test_a_recovered_recording_lacks_what_was_given(tmp_path):
    spool = spooled(tmp_path, ("/", "<p>blue k8Jd02mZqP71</p>"))
    save_given(spool, Given(headers=(("X-Gate", "k8Jd02mZqP71"), ("X-Team", "blue"))))
    recover(spool.folder)
    assert [name for name, _ in leaks([tmp_path], {"gate": "k8Jd02mZqP71", "team": "<p>blue"})] == ["team"]


def test_a_key_in_the_environment_changes_no_other_stand_in(tmp_path, monkeypatch):
    spool = spooled(tmp_path, (posting(password="hunter2-x", token=drawn(30)), "mine is t0k3n-of-mine"))
    [(_, before, _)] = stored(spool, rng=random.Random(1))
    monkeypatch.setenv("WEBLICA_TOKEN", "t0k3n-of-mine")
    monkeypatch.setenv("WEBLICA_PASSWORD", "an0ther-one")
    [(_, after, page)] = stored(spool, rng=random.Random(1))
    assert after == before and "t0k3n-of-mine" not in page


KEYS = [
    f"ghp_{drawn(36)}",
    f"github_pat_{drawn(22)}_{drawn(59)}",
    f"sk_live_{drawn(24)}",
    f"AKIA{drawn(16, string.ascii_uppercase + '234567')}",
    f"xoxb-{drawn(12, string.digits)}-{drawn(13, string.digits)}-{drawn(25)}",
    f"AIza{drawn(35)}",
    f"glpat-{drawn(20)}",
    f"sk-ant-api03-{drawn(93)}AA",
]


@pytest.mark.parametrize("setting", ["<code>{}</code>", "It is {}.", '"a\\n{}\\n"', "&quot;{}&quot;", "%22{}%22"])
def test_keys_of_well_known_shapes_are_replaced(tmp_path, setting):
    page = " ".join(map(setting.format, KEYS))
    [(_, _, shown)] = stored(spooled(tmp_path, ("/", page)))
    assert len(shown) == len(page) and [key for key in KEYS if key[-12:] in shown] == []
    assert Mask().text(page) == " ".join([setting.format(MASK)] * len(KEYS))
    assert Mask().text(shown) == shown, "a stand-in is no secret"


@pytest.mark.parametrize("newline", ["\n", "\\n", "<br>"])
def test_a_private_key_is_replaced(tmp_path, newline):
    lines = [drawn(size) for size in (64, 65, 66, 28)]
    page = newline.join(["-----BEGIN RSA PRIVATE KEY-----", *lines, "-----END RSA PRIVATE KEY-----"])
    [(_, _, shown)] = stored(spooled(tmp_path, ("/", page)))
    assert shown.startswith("-----BEGIN RSA") and [line for line in lines if line in shown] == []


def test_a_pages_public_key_keeps_its_kind_and_still_matches_its_requests(tmp_path):
    maps, payments = KEYS[5], f"pk_live_{drawn(26)}"
    spool = spooled(tmp_path, ("/", f'{maps} apiKey: "{payments}"'), (f"/tiles?k={maps}", ""))
    [(_, _, shown), (address, _, _)] = stored(spool)
    assert address.endswith(f"?k={shown.split()[0]}") and '"pk_live_' in shown


def test_what_only_resembles_a_key_stays(tmp_path):
    blob = base64.b64encode(random.Random(0).randbytes(300)).decode()
    page = f"data:,{blob[:200]}+{KEYS[3]}/{blob[200:]} ghp_{'x' * 36} s.someRatherLongPropertyName {drawn(40)}"
    assert stored(spooled(tmp_path, ("/", page)))[0][2] == page


@pytest.mark.parametrize(
    ("path", "is_secret"),
    [
        ("/reset-password/{}", True),
        ("/accounts/reset/MQ/c3k1x9-{}/", True),
        ("/users/invitations/{}/accept", True),
        ("/auth/magic-link/{}?next=/", True),
        ("/newsletter/unsubscribe/{}", True),
        ("/confirm?user=3&t={}", True),
        ("/passwort-vergessen/{}", True),
        (f"/{quote('приглашение')}/{{}}", True),
        ("/products/{}", False),
        ("/auth/main.{}.js", False),
        ("/how-to-reset-your-old-router/{}", False),
        ("/auth?state={}", False),
    ],
)
def test_the_token_of_a_personal_link_is_replaced_and_the_link_still_leads_there(tmp_path, path, is_secret):
    link = path.format(drawn(24))
    [(_, _, shown), (address, _, _)] = stored(spooled(tmp_path, ("/", f'<a href="{link}">'), (link, "Welcome")))
    assert (drawn(24) not in shown) == is_secret
    assert shown == f'<a href="{address.removeprefix(SITE)}">'


PASSWORD_NAMES = """passwort Benutzerkennwort passwort_wdh motDePasse contraseña contrasena senha nova_senha wachtwoord
    haslo heslo lösenord şifre parola пароль новый_пароль パスワード 新密码 비밀번호 كلمة_المرور رمز_عبور पासवर्ड kata_sandi matKhau"""
TOKEN_NAMES = "jeton clé_api chaveApi API-Schlüssel токен アクセストークン 访问令牌"


def test_fields_are_known_by_their_names_in_other_languages(tmp_path):
    names = f"{PASSWORD_NAMES} {TOKEN_NAMES}".split()
    sent = [(posting(**{name: f"Tr0ub4dor-{number}x"}), "") for number, name in enumerate(names)]
    assert [body for _, body, _ in stored(spooled(tmp_path, *sent)) if "Tr0ub4dor" in body] == []


def test_a_name_that_also_means_a_word_holds_a_password_only_in_a_sign_in(tmp_path):
    others = ["/dizionario?parola=ciao", posting(haslo="kot"), posting(resenha="5-estrelas", palabra_clave="té-2")]
    spool = spooled(tmp_path, *((request, "") for request in [*others, posting(kullanici="ada", parola="kedi")]))
    *kept, (_, sign_in, _) = stored(spool)
    assert [(url, body.encode()) for url, body, _ in kept] == [
        (exchange.request.url, exchange.request.body) for exchange in list(spool.exchanges())[:3]
    ]
    assert "kedi" not in sign_in and "ada" in sign_in


@pytest.mark.parametrize("keep_secrets", [True, False])
def test_only_its_owner_reads_a_file_that_keeps_secrets(tmp_path, keep_secrets):
    before = os.umask(0)
    try:
        recorded = recover(spooled(tmp_path, ("/", f"kept: {keep_secrets}")).folder, keep_secrets=keep_secrets)
        for name in ("x.har", "x.warc", "copy.wacz"):
            export(recorded.path, tmp_path / name)
    finally:
        os.umask(before)
    files = [*tmp_path.iterdir(), library_path(recorded.digest)]
    assert [is_private(file) for file in files] == [keep_secrets] * 5


def task_with(**fields):
    return Task.model_validate({"id": "t", "instruction": "Sign in.", "url": SITE} | fields)


@pytest.mark.parametrize(
    ("instruction", "masked"),
    [
        ("Sign in as admin with the password admin, and open admin.", "Sign in as admin with the password *, and open admin."),
        ('Melde dich als "admin" mit dem Passwort "admin" an.', 'Melde dich als "admin" mit dem Passwort "*" an.'),
        ("Sign in as admin.", "Sign in as admin."),
    ],
)  # fmt: skip
def test_a_word_in_an_instruction_is_replaced_only_as_the_password(instruction, masked):
    task = masked_task(task_with(instruction=instruction), Mask(Given(passwords=("admin",))))
    assert task.instruction == masked.replace("*", MASK)


def test_a_shared_task_has_stand_ins_or_is_refused(tmp_path):
    with redacted(spooled(tmp_path, (posting(user="ada", password="hunter2-x"), ""))) as clean:
        write_snapshot(path := tmp_path / "x.wacz", clean)
    with Snapshot(path) as snapshot:
        reference = {"path": path, "digest": snapshot.digest}

    def signing_in(password, **fields):
        solution = [fill("#password", password), click("button"), {"do": "stop"}]
        return task_with(instruction=f"Use the password {password}", solution=solution, **fields)

    harmless = [signing_in("guest", snapshot=reference), signing_in("guest"), task_with(url=f"{SITE}/?q=a@b")]
    assert shareable(harmless) == harmless
    secret = signing_in("hunter2-x", snapshot=reference, url="http://team:Xq7vLp2m@127.0.0.1:1/")
    [shared] = shareable([secret])
    assert "hunter2-x" not in str(shared) and "Xq7vLp2m" not in str(shared) and shareable([secret]) == [shared]
    assert shared.instruction.endswith(shared.solution[0].text)
    for task in signing_in("hunter2-x"), task_with(url="http://a:admin@x.org/"), task_with(instruction=KEYS[0]):
        with pytest.raises(InputError, match="The task t holds .* --keep-secrets"):
            shareable([task])


RUNS = st.lists(st.sampled_from([b"a", b"b", b"a" * 31]), max_size=5).map(b"".join)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(RUNS, max_size=6), RUNS)
def test_a_search_finds_every_match_once_and_the_longest_first(needles, text):
    longest_first = sorted(set(needles) - {b""}, key=len, reverse=True)
    expected = [(at, needle) for at in range(len(text)) for needle in longest_first if text.startswith(needle, at)]
    assert MultiSearch(needles).find(text) == expected
