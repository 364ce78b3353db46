"""The window. It is the only package that imports Qt.

`models/` holds the state that all features share, `canvas/` shows it, and `widgets/` has the general controls. Each
other folder is one feature, with its `controller.py`, its `actions.py` and its panels. `app_context.py` wires the
features together, and `menus.py` puts their actions in menus.
"""
