"""A message that stays until it is dismissed, and blocks nothing."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from terrablink.ui.widgets import controls

_MAX_LINES = 5


class Banner(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.message = controls.label(role="problem", wrap=True)
        layout = controls.row(controls.button("Dismiss", "Hide this message", self.hide))
        layout.insertWidget(0, self.message, 1)
        layout.setContentsMargins(10, 4, 6, 4)
        self.setLayout(layout)
        self.hide()

    def tell(self, lines: Sequence[str]) -> None:
        """No lines hide it. Many would crowd the view out, so the later ones wait in the tooltip."""
        shown = list(lines[:_MAX_LINES])
        if rest := lines[_MAX_LINES:]:
            shown.append(f"Point here for {len(rest):,} more.")
        self.message.setText("\n".join(shown))
        self.message.setToolTip("<br>".join(map(controls.tip, rest)))
        self.setVisible(bool(lines))
