"""The commonest words of each language, from `wordfreq`."""

from functools import cache
from itertools import chain, islice

WORDS_PER_LANGUAGE = 100


@cache
def commonest_words() -> dict[str, list[str]]:
    """Return each language's 100 commonest words in lower case, most frequent first."""
    from wordfreq import available_languages, read_cBpack

    # `top_n_list` would keep the whole word list of every language in memory.
    return {
        language: list(islice(chain.from_iterable(read_cBpack(path)), WORDS_PER_LANGUAGE))
        for language, path in sorted(available_languages("small").items())
    }
