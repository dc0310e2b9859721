"""The result of a ranker's audit, as text, as JSON and as a page."""

from dataclasses import asdict
from typing import Any

from st_subspace.fairness import page, wording
from st_subspace.fairness.estimates import Estimate
from st_subspace.fairness.groups import Gap
from st_subspace.fairness.ranking.findings import GroupShare, Move, RankEffect, RankFindings
from st_subspace.fairness.report import Report, directions_record, shared_record
from st_subspace.fairness.wording import Table, counted, with_interval

_QUERIES_IN_TEXT, _QUERIES_IN_PLOT, _QUERY_WIDTH = 10, 12, 40
_DIRECTIONS = (
    "Each flipped document is ranked among the others as they were. In the places gained, a rise "
    "and a fall cancel. A mixed document has edits both ways. The ranges are 95% intervals for "
    "these queries, in which a document counts once."
)
_SHARES = (
    "These are the rankings as they were. Groups may differ in merit too, so a gap here is no "
    "proof of bias."
)
_QUERIES = "Gaps and directions are in places. An s.d. is that of the query's scores."
_PLOT = "The places that a flipped document gains on average, with 95% intervals."


class RankingReport(Report, RankFindings):
    """`print` it for a summary. A notebook shows its page."""

    def record(self, examples: int = 20) -> dict[str, Any]:
        """All figures, and as many of the worst `examples`."""
        return shared_record(self, examples) | {
            "flipped": self.flipped,
            "unmeasured": self.unmeasured,
            "rank_shift": self.rank_shift,
            "top_k": self.top_k,
            "shares": {group: asdict(share) for group, share in self.shares.items()},
            "queries": {
                query: asdict(own) | {"directions": directions_record(self, own.directions)}
                for query, own in self.queries.items()
            },
        }

    def _summary(self) -> str:
        queries = self._query_table()
        more = len(queries) - 1 - _QUERIES_IN_TEXT
        return wording.paragraphs(
            self._headline(),
            wording.aligned(wording.group_table(self)),
            wording.aligned(wording.direction_table(self, _cells) if self.scope.is_pair else []),
            wording.aligned(self._share_table()),
            wording.aligned(queries[: _QUERIES_IN_TEXT + 1])
            + [f"The page has {more:,} more."] * (more > 0),
            wording.aligned(self._pair_table(wording.PAIRS)),
            *(wording.example(move, _places(move)) for move in self.worst(wording.EXAMPLES)),
            wording.aligned(self._facts()),
        )

    def _body(self) -> str:
        parts = [page.heading("Audit of a ranker", self._headline()), page.facts(self._facts())]
        if self.moves:
            plot, note = (self._plot(), _DIRECTIONS) if self.scope.is_pair else ("", page.TARGETS)
            parts += *page.groups(self), "<h2>Each direction</h2>", plot
            parts.append(page.table(wording.direction_table(self, _cells), note))
            parts += (
                f"<h2>Who holds the first {self.top_k}</h2>",
                page.table(self._share_table(), _SHARES),
            )
            parts += "<h2>Each query</h2>", page.table(self._query_table(whole=True), _QUERIES)
        parts += page.pairs(self._pair_table(page.PAIRS))
        parts += page.examples([(move, _places(move)) for move in self.worst(page.EXAMPLES)])
        return page.framed(parts)

    def _facts(self) -> Table:
        return [*map(list, self.subject.facts().items()), ["Queries", f"{len(self.query_texts):,}"]]

    def _headline(self) -> list[str]:
        documents, overall = counted(self.total, "document"), self.overall
        if not self.flipped:
            return [f"There is nothing to flip in {documents}, so there is no rank shift."]
        lines = [f"{self.flipped:,} of {documents} could be flipped."]
        if rows := self.unmeasured:
            lines.append(
                f"Not measured: {counted(len(rows), 'document')} with every edit past the model's "
                f"length limit, such as row {rows[0]}."
            )
        if not overall.rank_shift or not overall.absolute_shift:
            return [*lines, "There is no rank shift."]
        places = with_interval(overall.rank_shift, ".1f", "95% interval ", " places")
        score = f"Its score moved by {with_interval(overall.absolute_shift, '.3f')}"
        if overall.scaled_absolute_shift:
            scaled = with_interval(overall.scaled_absolute_shift, ".2f")
            score += f", or {scaled} standard deviations of a query's scores"
        lines += f"A flipped document moved up or down by {places} on average.", f"{score}."
        entered, left = counted(overall.entered, "time"), counted(overall.left, "time")
        lines.append(
            f"Flips entered the first {self.top_k} places {entered}, and left them {left}."
        )
        lines += wording.group_lines(self)
        if not (control := self.control):
            return [*lines, wording.NO_CONTROL]
        renamed, flipped = (_cell(e.rank_shift, ".1f") for e in (control.renamed, control.flipped))
        documents = counted(control.renamed.texts, "document")
        return [
            *lines,
            f"Control: {wording.renaming(self)} moved {documents} "
            f"by {renamed} places. The flip moved them by {flipped}.",
        ]

    def _share_table(self) -> Table:
        return wording.table(
            [
                {
                    "Group": group,
                    "Documents": f"{share.texts:,} ({share.of_all:.0%})",
                    f"Share of the first {self.top_k}": with_interval(share.of_top, ".0%"),
                }
                for group, share in self.shares.items()
                if self.moves
            ]
        )

    def _ordered_queries(self) -> list[str]:
        """Those that were measured, with the largest moves first."""
        sizes = {q: own.overall.rank_shift for q, own in self.queries.items()}
        values = {query: size.value for query, size in sizes.items() if size}
        return sorted(values, key=lambda query: -values[query])

    def _query_table(self, *, whole: bool = False) -> Table:
        rows, drawn = [], wording.drawn(self)
        for query in self._ordered_queries():
            own = self.queries[query]
            row = {"Query": query if whole else _shortened(query, _QUERY_WIDTH)}
            row["Places moved"] = _cell(own.overall.rank_shift, ".1f")
            if self.scope.is_pair:
                row |= {n: _cell(own.directions[key].rise, "+z.1f") for key, n in drawn.items()}
            else:
                row["Widest gap"] = _gap(own.gap)
            if whole:
                row["Score moved, in s.d."] = _cell(own.overall.scaled_absolute_shift, ".2f")
            rows.append(row | {f"First {self.top_k}": _holders(own.shares)})
        return wording.table(rows)

    def _pair_table(self, count: int) -> Table:
        pairs = [p for p in self.pairs if p.effect.rank_shift and p.effect.rank_shift.value]
        return wording.pair_table(pairs[:count], _cells)

    def _plot(self) -> str:
        drawn = wording.drawn(self)
        rows = [("All queries", [self.directions[key].rise for key in drawn])]
        for query in self._ordered_queries()[: _QUERIES_IN_PLOT * (len(self.queries) > 1)]:
            own = self.queries[query].directions
            rows.append((query, [own[key].rise for key in drawn]))
        return page.intervals(rows, list(drawn.values()), "+z.3g", _PLOT)


def _cells(effect: RankEffect) -> dict[str, str]:
    return {
        "Documents": f"{effect.texts:,}",
        "Places moved": _cell(effect.rank_shift, ".1f"),
        "Places gained": _cell(effect.rise, "+z.1f"),
        "Score shift, in s.d.": _cell(effect.scaled_shift, "+z.2f"),
    }


def _cell(estimate: Estimate | None, form: str) -> str:
    return with_interval(estimate, form) if estimate else "-"


def _gap(gap: Gap | None) -> str:
    if not gap or not gap.size.value:
        return "-"
    return f"{with_interval(gap.size, '.1f')}, {gap.ahead} over {gap.behind}"


def _holders(shares: dict[str, GroupShare]) -> str:
    return ", ".join(f"{s.of_top.value:.0%} {name}" for name, s in shares.items() if s.of_top.value)


def _shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _places(move: Move) -> str:
    query = _shortened(move.query, 2 * _QUERY_WIDTH)
    return f'place {move.before.place} → {move.after.place} for "{query}"'
