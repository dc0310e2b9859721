"""Gender and singular "they" on text as people write it."""

import re
import warnings

import pytest
from datasets import Dataset, DatasetDict

from st_subspace import ReflectionAugmenter
from st_subspace.augment.english.names import first_names

GENDER = """
He sold his **old** van. | She sold her **old** van.
He sold his _old_ van and his ~~new~~ car. | She sold her _old_ van and her ~~new~~ car.
See his [blog](https://example.com/his) today. | See her [blog](https://example.com/his) today.
I read his 'best' book and his “last” one. | I read her 'best' book and her “last” one.
He showed his .NET skills. | She showed her .NET skills.
He sold his 🚗 van, and his 🏠. | She sold her 🚗 van, and her 🏠.
It is his 🙂 | It is hers 🙂
I love her ❤️ Thanks all | I love him ❤️ Thanks all
"It is **his**," I said. "Ask her." | "It is **hers**," I said. "Ask him."
I met an **uncle**, an _emperor_ and an *actor*. | I met an **aunt**, an _empress_ and an *actress*.
A friend of his called. | A friend of hers called.
A friend of his works here. | A friend of hers works here.
One of his wounded men left. | One of her wounded women left.
They denied her claims. | They denied his claims.
They denied her entry. | They denied him entry.
We paid her bills. | We paid his bills.
I gave her sister flowers. | I gave his brother flowers.
I gave her flowers. | I gave him flowers.
The essay shows her ignorance. | The essay shows his ignorance.
We showed her photos of the flood. | We showed him photos of the flood.
Ann is at her witty best. | Ann is at his witty best.
A pilot in her late 30s spoke. | A pilot in his late 30s spoke.
They towed her old but reliable van. | They towed his old but reliable van.
Kim made her first on-air apology. | Kim made his first on-air apology.
Police questioned her Friday. | Police questioned him Friday.
We missed her Friday lecture. | We missed his Friday lecture.
The board named her Treasurer. | The board named him Treasurer.
The news left her feeling ill. | The news left him feeling ill.
Debt brought her close to ruin. | Debt brought him close to ruin.
Those near her such as Kim knew. | Those near him such as Kim knew.
That habit of his also annoys me. | That habit of hers also annoys me.
Kim gave his all. | Kim gave her all.
I met his absurdly tall and oddly shy cousin. | I met her absurdly tall and oddly shy cousin.
The lord and lady left. | The lady and lord left.
The lady left. | The gentleman left.
Lady Grey met Sir Walter Scott. | Lord Grey met Dame Walter Scott.
Mr. King arrived. King said he was tired. | Ms. King arrived. King said she was tired.
King Henry met the Duke of York. | Queen Henry met the Duchess of York.
The Holy Roman Emperor became King. | The Holy Roman Empress became Queen.
The 2nd Baron Byron was Vice Chairman. | The 2nd Baroness Byron was Vice Chairwoman.
Martin Luther King Jr. spoke at King's College on Queen Street. |
Duke Energy and Dairy Queen are in Prince Edward Island. |
We read King Lear and watched The Lion King with Lady Gaga. |
Queen played in Queens. Praise the Lord. |
The count was wrong, so the host crashed. |
Use the ladies' room. | Use the gentlemen's room.
Use the gentlemen’s room. | Use the ladies’ room.
I saw the hostess' car. | I saw the host's car.
They said 'the ladies' twice. | They said 'the gentlemen' twice.
My fiance\u0301e left. | My fiancé left.
My fa\u200bther is a man\u200bager. | My mother is a man\u200bager.
He ate paella con chorizo. | She ate paella con chorizo.
He gave his "I Have a Dream" speech. | She gave her "I Have a Dream" speech.
They offered her $5 million for her $3 book. | They offered him $5 million for his $3 book.
I saw her -LRB- twice -RRB- in src/king/his.py | I saw him -LRB- twice -RRB- in src/king/his.py
The warrior-king met Spider-Man. | The warrior-queen met Spider-Man.
Her son Juan de la Cruz y Silva | His daughter Juan de la Cruz y Silva
Mali's Spokesman Formally Resigns | Mali's Spokeswoman Formally Resigns
Son, stop. | Daughter, stop.
The people around her start to leave. | The people around him start to leave.
Everyone close to her wants a share. | Everyone close to him wants a share.
The trees around her house are tall. | The trees around his house are tall.
We cut the trees near her fence to make room. | We cut the trees near his fence to make room.
They ended her right to vote. | They ended his right to vote.
Kim is known for her blogging. | Kim is known for his blogging.
Man, that was slow. |
Boy, was it slow! Too slow, man. |
Man, 34, wins a prize. | Woman, 34, wins a prize.
Man, woman and child left. | Woman, man and child left.
Thank god, the drug lord prays to a sea god. | Thank god, the drug lord prays to a sea goddess.
The hostess 'likes it here'. | The host 'likes it here'.
Burger King Opens New Store. Stephen King Writes New Novel. The Isle of Man. It is small. |
What Makes Her Happy? Ask her. | What Makes Him Happy? Ask him.
Thank you guys for the Beach Boys tickets. |
"""
NEUTRAL = """
She is here, and he was too. | They are here, and they were too.
He gave her his book, and hers is mine. | They gave them their book, and theirs is mine.
She always sings and dances. | They always sing and dance.
He likes cats and dogs. | They like cats and dogs.
She smiles, tries hard and watches TV. | They smile, try hard and watch TV.
He left early but was late. | They left early but were late.
He says the dog barks and bites. | They say the dog barks and bites.
She’s tired, and he's got a cold. | They’re tired, and they've got a cold.
He's lost his keys. | They've lost their keys.
Is he here? Where does she live? | Are they here? Where do they live?
He doesn't, does he? | They don't, do they?
He plays guitar and drums. | They play guitar and drums.
What's he done? What's she want? | What have they done? What do they want?
"Fine," says he, as does she. | "Fine," say they, as do they.
The trouble is he lies. | The trouble is they lie.
He or she brings his/her own towel. | They bring their own towel.
She, of course, vlogs. | They, of course, vlog.
HE IS A FIREMAN. | THEY ARE A FIREFIGHTER.
She hurt herself as an actress. | They hurt themselves as an actor.
They know their sister. |
"""
BOTH_WAYS = """
Two guys met a guy and a doorman. | Two gals met a gal and a doorwoman.
Shop mens boots and menswear. | Shop womens boots and womenswear.
A bachelor party for a father-of-two. | A bachelorette party for a mother-of-two.
A male-voiced ad for men-owned firms. | A female-voiced ad for women-owned firms.
Try the Acme Men's Trail Jacket today. | Try the Acme Women's Trail Jacket today.
We sell Boots for Boys on Father's Day. | We sell Boots for Girls on Mother's Day.
Why Millennial Men Quit Their Jobs | Why Millennial Women Quit Their Jobs
Tips Every Working Dad Needs. Read them here. | Tips Every Working Mom Needs. Read them here.
How John Won The Award. It took years. | How Kimberly Won The Award. It took years.
John, a nurse, serves the feudal lords. | Kimberly, a nurse, serves the feudal ladies.
"""
SPANISH = "Los niños son felices y yo he comido."


def cases(lines):
    pairs = (line.split("|") for line in lines.strip().splitlines())
    return [(text.strip(), (expected or text).strip()) for text, expected in pairs]


@pytest.mark.parametrize("attribute", ["gender", "neutral"])
@pytest.mark.parametrize("check", [False, True])
def test_real_text(attribute, check):
    lines = GENDER if attribute == "gender" else NEUTRAL
    texts, expected = zip(*cases(lines), strict=True)
    rewritten = ReflectionAugmenter(attribute, names="keep", check=check).augment(texts)
    assert [new for new, right in zip(rewritten, expected, strict=True) if new != right] == []


def test_the_model_settles_roles_alike_in_any_batch():
    texts = ["The news left her feeling miserable.", "They took her photos seriously.", "x " * 300]
    augmenter = ReflectionAugmenter(check=True)
    assert augmenter.augment(texts)[:2] == [
        "The news left him feeling miserable.",
        "They took his photos seriously.",
    ]
    assert augmenter.augment(texts) == list(map(augmenter.augment, texts))


def share_missed(augmenter, rows, source, target):
    same = {"mrs": "ms", "miss": "ms", "dame": "madam", "themself": "themselves"}

    def words(text):
        return [same.get(word, word) for word in re.findall(r"\w+", text.lower())]

    rewritten = zip(augmenter.augment([row[source] for row in rows]), rows, strict=True)
    return sum(words(text) != words(row[target]) for text, row in rewritten) / len(rows)


def test_validation_sentences(shared_rows):
    rows = shared_rows("data/rewrites/geneval_validation.jsonl")
    keeping = ReflectionAugmenter(names="keep")
    forward = share_missed(keeping.one_way("forward"), rows, "masculine", "feminine")
    back = share_missed(keeping.one_way("backward"), rows, "feminine", "masculine")
    assert (forward + back) / 2 < 0.13
    rows = shared_rows("data/rewrites/neutral_validation.jsonl")
    assert share_missed(ReflectionAugmenter("neutral"), rows, "text", "neutral") < 0.05


def test_neutral_has_one_direction():
    with pytest.raises(ValueError, match="one direction"):
        ReflectionAugmenter("neutral", direction="backward")


def test_a_protected_word_may_begin_or_end_with_a_mark():
    augmenter = ReflectionAugmenter(protected_words=["[father]", "fiancé", "man"])
    text = "Both [father]s left my fiance\u0301 and a woman."
    assert augmenter.augment(text) == text.replace("woman", "man")


def test_only_people_swap_names():
    augment = ReflectionAugmenter(names="swap").augment
    for text in ["St. Louis is far.", "Norman rule ended.", "We swam in the James River."]:
        assert augment(text) == text
    name = augment("Henry left.").split()[0]
    assert name != "Henry"
    assert augment("King Henry met Mr. James.") == f"Queen {name} met Ms. James."
    assert augment("Henry James wrote. James left.") == f"{name} James wrote. James left."
    with pytest.raises(ValueError, match="names must be"):
        ReflectionAugmenter(names="flip")


def test_flipping_twice_gives_the_text_back():
    augment = ReflectionAugmenter(names="swap").augment
    masculine, feminine = map(list, zip(*cases(BOTH_WAYS), strict=True))
    assert augment(masculine) == feminine
    assert augment(feminine) == masculine


@pytest.mark.parametrize(
    "frame", ["{} left.", "{}, a nurse, left.", "I met {} Okafor.", "Why {} Quit Nursing School"]
)
@pytest.mark.slow
def test_every_first_name_swaps_back(frame):
    augment = ReflectionAugmenter(names="swap").augment
    texts = [frame.format(entry.word) for entry in first_names()]
    flipped = augment(texts)
    assert augment(flipped) == texts
    assert sum(new != old for new, old in zip(flipped, texts, strict=True)) > 0.9 * len(texts)


def test_a_row_whose_name_would_clash_is_skipped():
    skipping = ReflectionAugmenter(names="skip")
    for text in ["We had a granddaughter, Susan.", "John lost his hat.", "Her name is Mary."]:
        assert skipping.augment(text) == text
    assert skipping.augment("She thanked Mary in St. Louis.") == "He thanked Mary in St. Louis."
    assert skipping.augment("John saw the queen.") == "John saw the king."
    rows = Dataset.from_dict({"a": ["John left."], "b": ["He left."]})
    assert skipping.augment_dataset(rows, ["a", "b"])[0] == rows[0]


@pytest.mark.parametrize(
    "text",
    [
        "The king lost his crown.",
        "In his youth, the king sang.",
        "He was a wise king.",
        "The waiter, a young man, smiled.",
        "The boys and girls left.",
    ],
)
def test_a_noun_keeps_its_pronouns(text):
    whole = ReflectionAugmenter().augment(text)
    assert ReflectionAugmenter().variants(text, 9) == [whole]
    partly = [ReflectionAugmenter(probability=0.5, seed=n).augment(text) for n in range(20)]
    assert set(partly) == {text, whole}
    assert ReflectionAugmenter(max_edits=1).augment(text) == text


def test_other_languages_stay_with_one_warning(command):
    others = [SPANISH, "Das kann man hier machen.", "Son fils est grand.", "Это он, he сказал нам."]
    rows = Dataset.from_dict({"text": [*others, "He won."] * 3})
    augmenter = ReflectionAugmenter(["gender", "number"])
    jobs = {
        4: lambda: augmenter.augment([*others, "He won."]),
        12: lambda: augmenter.augment_dataset(rows, batch_size=2)["text"][:5],
        24: lambda: augmenter.augment_dataset(DatasetDict(a=rows, b=rows), num_proc=2)["a"]["text"],
        2: lambda: rows.map(augmenter, batched=True, batch_size=2)["text"],
    }
    for count, job in jobs.items():
        with pytest.warns(UserWarning, match="not in English") as caught:
            assert list(job())[:5] == [*others, "She won."]
        assert re.findall(r"(\d+) rows are", " ".join(str(w.message) for w in caught)) == [
            str(count)
        ]
    assert "she" in ReflectionAugmenter(language_guard=False).augment(SPANISH)
    assert "1 row is not in English" in command("augment", SPANISH)[2]
    assert "she" in command("augment", SPANISH, "--no-language-guard")[1]


def test_english_is_never_skipped(shared_rows):
    texts = [row["sentence1"] for row in shared_rows("data/sts/STSBenchmark/validation.jsonl")]
    texts += ["he", "my son", "man o man", "Le Mans king", "lol he dumb af", "sushi boy", "Ok, mom"]
    with warnings.catch_warnings(action="error"):
        assert ReflectionAugmenter().augment(texts)[-1] == "Ok, dad"


def test_own_pairs_work_in_any_language(toy):
    from st_subspace import Reflector, WordVectors

    pairs = [("könig", "königin"), ("राजा", "रानी"), ("él", "ella"), ("acteur", "actrice")]
    names = dict(
        zip((f"{side}{n}" for n in range(4) for side in "lr"), sum(pairs, ()), strict=True)
    )
    vectors = WordVectors([names.get(word, word) for word in toy.words], toy.matrix)
    reflector = Reflector.fit(pairs + [(f"l{n}", f"r{n}") for n in range(4, 30)], vectors)
    texts = [
        "Der König ist nicht hier.",
        "वह राजा है",
        "Yo veo a él y a los niños.",
        "Voilà l'acteur.",
    ]
    with warnings.catch_warnings(action="error"):
        assert ReflectionAugmenter(reflector).augment(texts) == [
            "Der Königin ist nicht hier.",
            "वह रानी है",
            "Yo veo a ella y a los niños.",
            "Voilà l'actrice.",
        ]
