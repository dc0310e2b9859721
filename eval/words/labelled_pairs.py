"""Attributes that the defaults were not chosen on. Model-labelled: 20 pairs to fit, 20 to test."""


def pairs(text):
    return [tuple(pair.split("/")) for pair in text.split()]


TENSE = pairs("""
    walk/walked go/went eat/ate play/played take/took open/opened write/wrote ask/asked see/saw
    carry/carried buy/bought live/lived speak/spoke stop/stopped think/thought want/wanted
    give/gave help/helped sing/sang decide/decided
    jump/jumped drink/drank cook/cooked swim/swam arrive/arrived teach/taught hurry/hurried
    drive/drove listen/listened sell/sold believe/believed throw/threw explain/explained
    sleep/slept grab/grabbed forget/forgot borrow/borrowed bring/brought destroy/destroyed
    choose/chose
""")
NATIONALITY = pairs("""
    France/French Japan/Japanese Brazil/Brazilian Spain/Spanish Egypt/Egyptian Sweden/Swedish
    China/Chinese Italy/Italian Greece/Greek Mexico/Mexican India/Indian Ireland/Irish
    Germany/German Canada/Canadian Israel/Israeli Norway/Norwegian Russia/Russian Kenya/Kenyan
    Thailand/Thai Portugal/Portuguese
    Denmark/Danish Vietnam/Vietnamese Peru/Peruvian Finland/Finnish Iraq/Iraqi Cuba/Cuban
    Hungary/Hungarian Australia/Australian Switzerland/Swiss Nigeria/Nigerian Lebanon/Lebanese
    Chile/Chilean Belgium/Belgian Scotland/Scottish Pakistan/Pakistani Ukraine/Ukrainian
    Morocco/Moroccan Austria/Austrian Iran/Iranian Netherlands/Dutch
""")
# Neither verbs nor places.
NEITHER = """
    table window happy quickly kitchen seven yellow mountain never teacher beautiful river
    although bicycle honest potato library under tall ocean guitar careful village often lemon
    hospital narrow elephant between pencil gentle airport seldom onion museum bright spider
    without wallet ancient
""".split()
