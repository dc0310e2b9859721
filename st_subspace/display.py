"""Users' text on a screen, where it must stay text: in a terminal, and in a page."""

import re

# Control codes, line breaks, what overrides the direction of a line, and halves of characters.
# `str.isprintable` would also reject the spaces and joiners that many scripts and emoji need.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_EXPLANATION_STYLE = """
body { font: 18px/2.6 system-ui, sans-serif; max-width: 46em; margin: 1.5em auto; padding: 0 1em }
h1 { font-size: 1.1em; margin: 0 }
h2 { font-size: .85em; line-height: 1.4; margin: 1.2em 0 0; color: #444 }
p { white-space: pre-wrap; overflow-wrap: anywhere; margin: .4em 0 }
ruby { padding: .1em .15em; border-radius: .2em; ruby-position: under }
rt { font-size: .6em }
rt, small { color: #444 }
"""


def printable(text: str) -> str:
    """Escape control characters, so that a terminal shows them and does not act on them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def html_page(title: str, body: str) -> str:
    """Wrap an HTML `title` and `body` in a page that may load nothing and run no script."""
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">{body}</html>'
    )


def explanation_page(title: str, heading: str, body: str, note: str) -> str:
    """Return the styled page for `explain`. All arguments must be escaped HTML already."""
    style = f"<style>{_EXPLANATION_STYLE}</style>"
    return html_page(title, f"{style}<h1>{heading}</h1>{body}<small>{note}</small>")
