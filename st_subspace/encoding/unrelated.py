"""Model-written sentences that have nothing to do with each other.

Stored spans are centred on their tokens, so a change here is a change of that format.
"""

UNRELATED = [
    "The ferry leaves the harbour shortly after dawn.",
    "Investors sold bank shares for a third day.",
    "She whisked the eggs and folded in the flour.",
    "A software update broke the office printer.",
    "Volcanic ash can stay in the air for months.",
    "Our goalkeeper saved two penalties on Saturday.",
    "The judge postponed the hearing until spring.",
    "Have you ever tried learning the cello?",
    "Bees visit thousands of flowers to make honey.",
    "He painted the fence a dull shade of green.",
    "Doctors recommend rest and plenty of fluids.",
    "The empire collapsed within a single generation.",
]
