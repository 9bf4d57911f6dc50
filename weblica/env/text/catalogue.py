"""The built-in ids, each with its entry point and options. They are GEM's, apart from the `sample` sets."""

from typing import Any

_IDS_BY_ENTRY_POINT: dict[str, dict[str, dict[str, Any]]] = {
    "weblica.env.text.games:GuessTheNumber": {
        "game:GuessTheNumber-v0-easy": {"min_number": 1, "max_number": 10, "max_turns": 4},
        "game:GuessTheNumber-v0-hard": {"min_number": 1, "max_number": 50, "max_turns": 7},
    },
    "weblica.env.text.games:Wordle": {
        "game:Wordle-v0-easy": {"word_length": 3, "max_turns": 15},
        "game:Wordle-v0-hard": {"word_length": 5, "max_turns": 25},
    },
    "weblica.env.text.games:Sudoku": {
        "game:Sudoku-v0-easy": {"scale": 4, "clues": 10, "max_turns": 15},
        "game:Sudoku-v0-hard": {"scale": 9, "clues": 50, "max_turns": 50},
    },
    "weblica.env.text.games:Minesweeper": {
        "game:Minesweeper-v0-easy": {"rows": 5, "cols": 5, "num_mines": 5, "max_turns": 25},
        "game:Minesweeper-v0-hard": {"rows": 8, "cols": 8, "num_mines": 12, "max_turns": 64},
    },
    "weblica.env.text.questions:MathEnv": {
        "math:sample": {"source": "sample"},
        "math:GSM8K": {"source": "axon-rl/GSM-8k"},
        "math:ASDiv2K": {"source": "axon-rl/ASDIV-2k"},
        "math:Math12K": {"source": "axon-rl/MATH-12k"},
        "math:Math8K-3to5": {"source": "axon-rl/MATH-lvl3to5-8k"},
        "math:Orz57K": {"source": "axon-rl/ORZ-57k"},
        "math:DeepScaleR40K": {"source": "axon-rl/DeepScaleR-40K"},
        "math:*": {},
    },
    "weblica.env.text.questions:QaEnv": {
        "qa:sample": {"source": "sample"},
        "qa:NaturalQuestions": {"source": "axon-rl/NaturalQuestions", "split": "train"},
        "qa:HotpotQA": {"source": "axon-rl/HotpotQA", "split": "train"},
        "qa:*": {},
    },
    "weblica.env.tools.code:CodeEnv": {
        "code:sample": {"source": "sample"},
        "code:CodeContest": {"source": "axon-rl/CodeContest", "split": "train"},
        "code:Taco8k": {"source": "axon-rl/TACO-8k", "split": "train"},
        "code:PrimeIntellect15k": {"source": "axon-rl/PrimeIntellect-15k", "split": "train"},
        "code:*": {},
    },
    "weblica.env.tools.terminal:TerminalEnv": {
        "terminal:sample": {"source": "sample"},
        "terminal:*": {},
    },
    "weblica.env.text.reasoning_gym:ReasoningEnv": {
        "rg:*": {},
    },
    "weblica.env.text.gem:GemTextEnv": {
        "gem:*": {},
    },
}

BUILT_IN = [(id_, entry, options) for entry, ids in _IDS_BY_ENTRY_POINT.items() for id_, options in ids.items()]
