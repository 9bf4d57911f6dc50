"""GraphQL queries are answered in whatever groups they come."""

import json

import pytest

from tests.support.foreign import JSON, entry, har, imported
from tests.support.panel import missed, panel, press, presses, recording, shown

OPERATIONS = """
const query = name => ({query: `query { ${name} }`}), add = {query: 'mutation { add }'};
const tagged = name => ({...query(name), variables: {nonce: crypto.randomUUID()}});
const ask = async sent => [JSON.parse(await post('/graphql', sent))].flat().map(result => result.data).join(' ');
"""
SCRIPTS = {
    "pair": "ask([query('tea'), query('cart')])",
    "single": "ask(query('pot'))",
    "taggedPair": "ask([tagged('jug'), tagged('lid')])",
    "add": "ask([add, query('cup')])",
    "cart": "ask(query('cart'))",
    "mixed": "ask([query('cart'), query('pot'), query('tea')])",
    "tea": "post('/graphql', query('tea'))",
    "lid": "ask([tagged('lid')])",
    "carts": "ask([query('cart'), query('cart')])",
    "unknown": "ask([query('tea'), query('urn')])",
    "addAlone": "ask([add])",
    "addOtherwise": "ask([add, query('tea')])",
    "cup": "ask([query('cup')])",
}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    cart = []

    def resolve(operation):
        if (name := operation["query"].split()[2]) == "add":
            cart.append(1)
        return {"data": f"cart:{len(cart)}" if name == "cart" else name}

    async def graphql(request):
        sent = await request.json()
        return [*map(resolve, sent)] if isinstance(sent, list) else resolve(sent)

    routes = {"/": panel(SCRIPTS, OPERATIONS), "/graphql": graphql}
    with recording(tmp_path_factory, routes, presses("pair", "single", "taggedPair", "add", "cart")) as result:
        yield result


def test_queries_come_from_single_requests_and_from_other_batches(recorded, make):
    env = make(recorded, seed=5)
    result, info = press(env, "mixed")
    assert (result, info["misses"]) == ("cart:0 pot tea", [])
    assert [caveat["why"] for caveat in info["inexact"]] == ["inferred"]
    assert shown(env, "tea") == '{"data": "tea"}'
    assert shown(env, "lid") == "lid"


def test_each_query_is_looked_up_in_the_episodes_state(recorded, make):
    env = make(recorded)
    assert shown(env, "carts") == "cart:0 cart:0"
    assert shown(env, "add", "carts") == "cart:1 cart:1"
    assert shown(env, "mixed") == "cart:1 pot tea"


def test_a_batch_misses_if_one_query_was_recorded_only_in_another_state(tmp_path, make):
    def asked(at, result, operation):
        sent = [{"query": operation}]
        return entry("/graphql", json.dumps([{"data": result}]), JSON, at=at, method="POST", sent=sent)

    before = [asked(1, name, f"query {{ {name} }}") for name in ("pot", "tea")]
    after = asked(5, "added", "mutation { add }"), asked(6, "cart:1", "query { cart }")
    env = make(imported(tmp_path, har(entry("/", panel(SCRIPTS, OPERATIONS)), *before, *after)))
    assert shown(env, "addAlone", "carts") == "cart:1 cart:1"
    assert missed(env, "mixed")


@pytest.mark.parametrize("name", ["unknown", "addAlone", "addOtherwise", "cup"])
def test_an_unrecorded_query_misses_and_a_batch_with_a_mutation_is_never_taken_apart(recorded, make, name):
    env = make(recorded)
    assert missed(env, name)
    assert shown(env, "cart") == "cart:0"
