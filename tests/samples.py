"""Names and sentences that several test files use."""

from st_subspace.encoding.unrelated import UNRELATED

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
GRANITE = "ibm-granite/granite-embedding-small-english-r2"
LEFT = [
    "A man plays guitar.",
    "The cat sleeps on a warm windowsill all afternoon.",
    "Markets fell on Tuesday.",
    "She is cutting an onion.",
    "Two children build a sandcastle near the water.",
    "It rained.",
]
RIGHT = [
    "Someone is making music.",
    "A cat naps in the sun.",
    "Share prices dropped sharply early this week.",
    "A woman slices vegetables.",
    "Kids play on the beach.",
    "The weather was wet and cold for days.",
]
COLOURS = ["red", "blue", "green", "yellow", "purple", "pink", "brown", "black", "white", "grey"]
FRUITS = ["apple", "pear", "banana", "grape", "mango", "cherry", "lemon", "melon", "plum", "peach"]
_PAIRS = """
    king/queen man/woman boy/girl father/mother son/daughter brother/sister he/she uncle/aunt
    husband/wife prince/princess waiter/waitress nephew/niece lion/lioness host/hostess
    grandfather/grandmother chairman/chairwoman boyfriend/girlfriend hero/heroine monk/nun
    himself/herself
"""
GENDER = [tuple(pair.split("/")) for pair in _PAIRS.split()]
_STARTS = "How do I", "How can I", "How should I", "How could I"
# Two groups of near duplicates, with unrelated sentences between them.
QUESTIONS = [
    *(f"{start} learn to play the piano?" for start in _STARTS),
    *UNRELATED,
    *(f"{start} learn Spanish quickly?" for start in _STARTS[:3]),
]
