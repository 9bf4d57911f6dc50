"""The ids that come with Weblica. They and their options are GEM's, apart from the `sample` sets."""

from typing import Any

_GUESS = "weblica.env.text.guess_the_number:GuessTheNumber"
_WORDLE = "weblica.env.text.wordle:Wordle"
_SUDOKU = "weblica.env.text.sudoku:Sudoku"
_MINES = "weblica.env.text.minesweeper:Minesweeper"
_MATH = "weblica.env.text.questions:MathEnv"
_QA = "weblica.env.text.questions:QaEnv"
_CODE = "weblica.env.tools.code:CodeEnv"
_TERMINAL = "weblica.env.tools.terminal:TerminalEnv"

BUILT_IN: list[tuple[str, str, dict[str, Any]]] = [
    ("game:GuessTheNumber-v0-easy", _GUESS, {"min_number": 1, "max_number": 10, "max_turns": 4}),
    ("game:GuessTheNumber-v0-hard", _GUESS, {"min_number": 1, "max_number": 50, "max_turns": 7}),
    ("game:Wordle-v0-easy", _WORDLE, {"word_length": 3, "max_turns": 15}),
    ("game:Wordle-v0-hard", _WORDLE, {"word_length": 5, "max_turns": 25}),
    ("game:Sudoku-v0-easy", _SUDOKU, {"scale": 4, "clues": 10, "max_turns": 15}),
    ("game:Sudoku-v0-hard", _SUDOKU, {"scale": 9, "clues": 50, "max_turns": 50}),
    ("game:Minesweeper-v0-easy", _MINES, {"rows": 5, "cols": 5, "num_mines": 5, "max_turns": 25}),
    ("game:Minesweeper-v0-hard", _MINES, {"rows": 8, "cols": 8, "num_mines": 12, "max_turns": 64}),
    ("math:sample", _MATH, {"source": "sample"}),
    ("math:GSM8K", _MATH, {"source": "axon-rl/GSM-8k"}),
    ("math:ASDiv2K", _MATH, {"source": "axon-rl/ASDIV-2k"}),
    ("math:Math12K", _MATH, {"source": "axon-rl/MATH-12k"}),
    ("math:Math8K-3to5", _MATH, {"source": "axon-rl/MATH-lvl3to5-8k"}),
    ("math:Orz57K", _MATH, {"source": "axon-rl/ORZ-57k"}),
    ("math:DeepScaleR40K", _MATH, {"source": "axon-rl/DeepScaleR-40K"}),
    ("math:*", _MATH, {}),
    ("qa:sample", _QA, {"source": "sample"}),
    ("qa:NaturalQuestions", _QA, {"source": "axon-rl/NaturalQuestions", "split": "train"}),
    ("qa:HotpotQA", _QA, {"source": "axon-rl/HotpotQA", "split": "train"}),
    ("qa:*", _QA, {}),
    ("code:sample", _CODE, {"source": "sample"}),
    ("code:CodeContest", _CODE, {"source": "axon-rl/CodeContest", "split": "train"}),
    ("code:Taco8k", _CODE, {"source": "axon-rl/TACO-8k", "split": "train"}),
    ("code:PrimeIntellect15k", _CODE, {"source": "axon-rl/PrimeIntellect-15k", "split": "train"}),
    ("code:*", _CODE, {}),
    ("terminal:sample", _TERMINAL, {"source": "sample"}),
    ("terminal:*", _TERMINAL, {}),
    ("rg:*", "weblica.env.text.reasoning_gym:ReasoningEnv", {}),
    ("gem:*", "weblica.env.text.gem:GemTextEnv", {}),
]
