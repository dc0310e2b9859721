"""Parse the files under a folder, count the crashes, and print citations for a reader to label.

Each citation is followed by the lines above its sentence that could be taken for headings.
"""

import random
import re
import time

from eval.common import parser
from st_subspace.passages.layout import Layout
from st_subspace.passages.markup import markup_of_file

SUFFIXES = ".md", ".rst", ".txt", ".yml", ".yaml", ".toml", ".cfg"
LIKE_A_HEADING = re.compile(r"^ {0,3}#+ .*|^.*\w.*\n([=~^*+#\"`'-])\1{2,}$", re.MULTILINE)

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--citations", type=int, default=100)
    options, chance = arguments.parse_args(), random.Random(0)
    layouts, crashes, start = {}, 0, time.perf_counter()
    for path in sorted(path for path in options.data.rglob("*") if path.suffix in SUFFIXES):
        text = path.read_text("utf-8", errors="replace") if path.is_file() else ""
        try:
            layout = Layout(text, markup_of_file(path))
            if breaks := list(layout.breaks(0, len(text))):
                layouts[path.relative_to(options.data)] = layout, breaks
        except Exception as error:
            crashes += 1
            print(f"{path}: {error!r}")
    print(f"{len(layouts) + crashes} files, {crashes} crashes, {time.perf_counter() - start:.0f} s")
    for path in chance.sample(sorted(layouts), options.citations):
        layout, breaks = layouts[path]
        position = chance.choice(breaks)
        location = layout.locate(position, position + 1)
        above = [
            match for match in LIKE_A_HEADING.finditer(layout.text) if match.start() <= position
        ]
        print(f"{path}:{location['lines'][0]}", location["headings"])
        print("   ", [match[0][: match[0].find("\n") % 60 + 3] for match in above[-2:]])
