"""How well a reflector flips the words of an attribute."""

from st_subspace.words.vocabulary import word_key


def accuracy(reflector, examples):
    """The percentage of the (word, right answers) for which `transfer` gives a right answer."""
    answers = reflector.transfer([word for word, _ in examples])
    right = [
        word_key(answer) in map(word_key, targets)
        for answer, (_, targets) in zip(answers, examples, strict=True)
    ]
    return 100 * sum(right) / len(right)
