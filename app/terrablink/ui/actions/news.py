"""What is new since the last review."""

from terrablink.ui.actions.declaration import Action, Entry, reviewing
from terrablink.ui.desk import AppContext


def _has_news(desk: AppContext) -> bool:
    return reviewing(desk) and desk.news_guide.has_news


ENTRIES: list[Entry] = [
    Action(
        "only_new",
        "Only what is new",
        "List the cues that came since your last review, or go back to the whole queue",
        run=lambda desk: desk.news_guide.toggle(),
        when=_has_news,
        checked=lambda desk: desk.session.filter.new,
    ),
    Action(
        "report_news",
        "Report what is new…",
        "Write a report that begins with the new cues, and the findings that grew or did not last",
        run=lambda desk: desk.exports.ask_news_report(),
        when=_has_news,
    ),
    Action(
        "finish_review",
        "Finish the review",
        "These dates are no longer new to you. Unlabelled cues stay in the queue",
        run=lambda desk: desk.news_guide.finish(),
        when=_has_news,
    ),
]
