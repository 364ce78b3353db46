"""The list of disagreements, the buttons that settle the one on view, and rival outlines in the view."""

import shapely
from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPen, QResizeEvent
from PySide6.QtWidgets import QPushButton, QSizePolicy, QWidget

from terrablink.ui.canvas.tool import GroundView
from terrablink.ui.models.session import Session
from terrablink.ui.review.chip_grid import ChipGrid
from terrablink.ui.review.cue_chips import paint_cue_chips
from terrablink.ui.team.settling import Dispute, Settling
from terrablink.ui.widgets import controls, painting, theme
from terrablink.ui.widgets.theme import ACCENT, EARLIER, NEW, PANEL, QUIET, RAISED, SKETCH, TEXT
from terrablink.units import format_count

CHOICE_KEYS = ("Alt+1", "Alt+2", "Alt+3", "Alt+4")

_ROW = QSize(2000, 60)  # wider than any panel, so that there is one column
_CHIP_PX = 52
_LINE_PX = 17
_MAX_ANSWER_PX = 170
_MAX_ROWS_SHOWN = 5
_KINDS = {"label": "Label", "outline": "Outline", "interest": "Interest of {}", "verdict": "Checked spot"}
_ONE_NAME = "Two copies were labelled under one name. Agreement is measured only between different names."
_OUTLINE_COLOURS = EARLIER, TEXT, SKETCH, NEW  # the first two are unlike any group's ring


class DisputeList(QWidget):
    def __init__(self, session: Session, settling: Settling) -> None:
        super().__init__()
        self._session, self._settling = session, settling
        self.heading = controls.make_label(role="heading")
        self.advice = controls.make_label(_ONE_NAME, "quiet", wrap=True)
        self.rows = ChipGrid(_ROW, self._paint_row, self._explain)
        self.question = controls.configure(controls.make_label(), minimumWidth=1)
        self.buttons: list[QPushButton] = []
        """One for each choice of the current disagreement, and then hidden ones."""
        self._button_column = controls.make_column()
        self._no_chips = theme.make_icon("crosshairs-question")
        self.rows.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self.rows.setMinimumHeight(_ROW.height())
        for label in (self.heading, self.question):
            label.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        layout = controls.make_column(self.heading, self.advice, self.rows, self.question, self._button_column)
        layout.setStretchFactor(self.rows, 1)
        layout.insertStretch(layout.indexOf(self.question))  # so the buttons stay under the cursor as the list shrinks
        layout.setSpacing(8)
        self.setLayout(layout)
        self.rows.cell_pressed.connect(lambda at, _: settling.show(settling.disputes[at]))
        settling.listed.connect(self._fill)
        settling.changed.connect(self._show_current)
        self.hide()

    def _fill(self) -> None:
        disputes = self._settling.disputes
        self.heading.setText(format_count(len(disputes), "disagreement"))
        most_choices = max((len(one.choices) for one in disputes), default=2)
        self.rows.set_cell_height(row_px := _ROW.height() + (most_choices - 2) * _LINE_PX)
        self.rows.setMaximumHeight(min(max(len(disputes), 1), _MAX_ROWS_SHOWN) * row_px)
        self.advice.setVisible(any(len(dict(one.disagreement.opinions)) == 1 for one in disputes))
        self.rows.fill([one.question for one in disputes])
        self.setVisible(bool(disputes))

    def _show_current(self) -> None:
        """The buttons are kept and renamed, since one must not be replaced while it is being pressed."""
        settling = self._settling
        dispute, choices = settling.current, settling.current.choices if settling.current else []
        self.question.setText(dispute.question if dispute else "Click one to see it and settle it.")
        self.question.setEnabled(settling.on_view or not dispute)
        while len(self.buttons) < len(choices):
            self._add_button()
        for number, button in enumerate(self.buttons):
            button.setVisible(number < len(choices))
            button.setEnabled(settling.can_settle(number))
            if dispute and number < len(choices):
                self._name_button(button, dispute, number)
        self._scroll_to_current()
        self.rows.viewport().update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._scroll_to_current()

    def _scroll_to_current(self) -> None:
        if self._settling.current in self._settling.disputes:
            self.rows.scroll_to(self._settling.disputes.index(self._settling.current))

    def _add_button(self) -> None:
        number = len(self.buttons)
        self.buttons.append(button := controls.make_button("", "", lambda: self._settling.settle(number)))
        button.setProperty("role", "answer")
        key = controls.make_label(CHOICE_KEYS[number] if number < len(CHOICE_KEYS) else "", "quiet")
        button.setLayout(controls.make_row(None, key))
        button.setContentsMargins(0, 0, 8, 0)
        self._button_column.addWidget(button)

    def _name_button(self, button: QPushButton, dispute: Dispute, number: int) -> None:
        answer, analysts = dispute.choices[number]
        colour = self._find_colour(dispute, number)
        shown = self.fontMetrics().elidedText(answer, Qt.TextElideMode.ElideRight, _MAX_ANSWER_PX)
        button.setText(controls.escape_menu_text(shown))
        button.setIcon(controls.make_swatch(colour.name()) if colour else QIcon())
        button.setToolTip(controls.escape_tooltip(f"Settle it as {answer}, with {', '.join(analysts)}"))

    def _find_colour(self, dispute: Dispute, number: int) -> QColor | None:
        if dispute.disagreement.field == "outline":
            return _OUTLINE_COLOURS[number % len(_OUTLINE_COLOURS)]
        answer = dispute.choices[number].answer if dispute.disagreement.field == "label" else None
        return next((QColor(group.colour) for group in self._session.groups if group.name == answer), None)

    def _explain(self, at: int) -> str:
        opinions = self._settling.disputes[at].disagreement.opinions
        return "; ".join(f"{analyst}: {answer}" for analyst, answer in opinions)

    def _paint_row(self, painter: QPainter, row: QRectF, at: int) -> None:
        dispute = self._settling.disputes[at]
        if dispute == self._settling.current:
            painter.fillRect(row, RAISED.lighter(125))
            painter.fillRect(QRectF(row.left(), row.top(), 3, row.height()), ACCENT)
        chips = QRectF(row.left() + 7, row.top() + 4, 2 * _CHIP_PX + 2, _CHIP_PX)
        if dispute.cue_id:
            paint_cue_chips(painter, chips, self._session, dispute.cue_id, marked=True)
        else:
            painter.fillRect(chips, PANEL.darker(125))
            self._no_chips.paint(painter, chips.toRect().adjusted(0, 15, 0, -15))
        kind = _KINDS[dispute.disagreement.field].format(dispute.disagreement.subject)
        line = QRectF(chips.right() + 9, chips.top(), row.right() - chips.right() - 11, _LINE_PX)
        painting.paint_text(painter, line, kind, QUIET)
        for number, (answer, analysts) in enumerate(dispute.choices):
            colour = self._find_colour(dispute, number) or TEXT
            line.translate(0, _LINE_PX)
            painting.paint_text(painter, line, f"{', '.join(analysts)}: {answer}", colour)

    def paint_rival_outlines(self, painter: QPainter, view: GroundView) -> None:
        """In the view, each in the colour of its button. The later are thinner, so that all show where they meet."""
        outlines = self._settling.rival_outlines_px
        for number, outline in enumerate(outlines):
            painter.setPen(QPen(_OUTLINE_COLOURS[number % len(_OUTLINE_COLOURS)], 1.5 * (len(outlines) - number) + 0.5))
            for ring in shapely.get_rings(shapely.get_parts(outline)):
                painter.drawPolyline(painting.to_polygon(view.drape(shapely.get_coordinates(ring))))
