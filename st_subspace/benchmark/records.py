"""What a run gives, in the form that results.json has."""

from typing import TypedDict


class Cost(TypedDict, total=False):
    """The time includes encoding, and is that of the run which first found the result."""

    seconds: float
    bytes_per_document: float


class Figures(Cost, total=False):
    """Of a task or one of its subsets. Shares run from 0 to 1, and None is undefined."""

    main_score: float | None
    subsets: dict[str, "Figures"]
    note: str
    # Scored pairs
    pearson: float | None
    spearman: float | None
    pairs: int
    # Pairs labelled 0 or 1
    average_precision: float
    threshold: float
    f1: float
    # Rankings and selections
    ndcg_at_10: float
    complete: float
    top_k: int
    shortlist: int
    map: float
    mrr: float
    queries: int
    # Against another method
    baseline: str
    gain: float
    interval: list[float]
    # Attribute transfer and concept sets
    accuracy: float
    stability: float
    words: int
    recall_at_100: float
    recall_at_1000: float
    median_rank: float
    sets: int
    missing_words: int


class Record(Figures):
    task: str
    method: str
