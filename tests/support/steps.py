"""Short ways to write actions and to take them."""

WAIT = {"do": "wait"}
BACK = {"do": "back"}


def click(selector, expect=None):
    return {"do": "click", "selector": selector} | ({"expect": expect} if expect else {})


def fill(selector, text):
    return {"do": "fill", "selector": selector, "text": text}


def goto(path):
    return {"do": "goto", "path": path}


def take(env, *actions):
    """Takes actions that must all be possible. Returns the last observation and info."""
    for action in actions:
        observation, _, _, _, info = env.step(action)
        assert info["error"] is None and info["env_error"] is None, info
    return observation, info
