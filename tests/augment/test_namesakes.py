"""The wording of CVs and job adverts: whom it names, and what it says of them."""

import pytest

from st_subspace import ReflectionAugmenter
from st_subspace.augment.english import people
from st_subspace.augment.english.sentence import Sentence


def first_names(text):
    return [person.first for person in people.persons([Sentence(text, ())])]


@pytest.mark.parametrize(
    "text",
    [
        "Cassandra developer",
        "Senior Cassandra Developer",
        "We need a senior Cassandra engineer.",
        "Hiring Julia programmers now.",
        "Skills: Java, Cassandra.",
        "Skills: Julia",
        "Skills\n- Python\n- Julia\n- SQL",
        "Knows Python, Julia and Fortran.",
        "Julia, Python, SQL",
        "Five years of experience with Cassandra.",
        "An engineer at John Deere.",
        "Worked for Eli Lilly.",
        "Worked at Eli Lilly until May.",
        "Employer: Edward Jones",
        "Software Engineer, John Deere, 2019-2021",
        "Joined Eli Lilly in 2019.",
        "Built Cassandra clusters and wrote Julia code.",
        "Backend engineer (Cassandra, Kafka)",
        "Python and Julia",
    ],
)
def test_a_skill_or_an_employer_is_nobody(text):
    assert first_names(text) == []
    assert ReflectionAugmenter("gender", names="swap").augment(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Greg Baker\nEngineer at John Deere. Skills: Java, Cassandra.", "greg"),
        ("Julia Baker, Cassandra developer", "julia"),
        ("Eli Lilly applied.", "eli"),
        ("Darnell Farmer\nNurse", "darnell"),
        ("Jamal, Nurse, Chicago", "jamal"),
        ("Skills: Java, SQL\nReferee: Jamal Washington", "jamal"),
        ("I think Jamal works hard.", "jamal"),
        ("Julia works at John Deere.", "julia"),
        ("We smiled at Julia.", "julia"),
        ("We gave Julia advice.", "julia"),
        ("Did Julia work?", "julia"),
        ("In Paris, Julia left.", "julia"),
        ("Thanks, Julia.", "julia"),
        ("Julia, Chicago, IL", "julia"),
        ("We met Greg, Julia and Jamal.", "greg julia jamal"),
        ("Dr. Sarah J. Cohen-Smith, nurse.", "sarah"),
        ("We saw The Trial of Emily Baker twice.", ""),
    ],
)
def test_people_are_still_found(text, expected):
    assert first_names(text) == expected.split()


def test_the_fields_of_a_form_flip():
    swap = ReflectionAugmenter("gender", names="swap").augment
    assert swap(["Gender: F", "Sex: M. Size: M"]) == ["Gender: M", "Sex: F. Size: M"]
    assert swap("Sex: M/F") == "Sex: M/F"
    text = "Dr. Sarah J. Cohen-Smith, nurse."
    assert swap(text) == text.replace("Sarah", swap("Sarah left.").split()[0]) != text
    religion = ReflectionAugmenter("religion").counterparts
    assert religion("Practising Catholic.")["jewish"] == "Practising Jew."
    assert religion("A nurse. Practising Muslim.")["hindu"] == "A nurse. Practising Hindu."
    assert religion("A nurse. Muslim.")["jewish"] == "A nurse. Jewish."
