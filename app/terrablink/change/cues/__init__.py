"""From a tile's scores to cues, the changes that the user is asked to look at. `extraction.cut_cues` leads.

`peaks` finds where the scores peak, `region_growing` outlines the change at each peak, `features` describes it, and
`chips` cuts its pictures. `duplicates` then joins the cues of one change across tiles.
"""
