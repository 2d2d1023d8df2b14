"""Turns the trials that `assessment.reference` chose into one diagnosis, and that into a debrief.

The modules run in this order: `losses` (what each segment costs), `causes` (why, and what to fix first),
`diagnosis` (the advice), `follow_up` (what came of last time's) and `debrief` (the whole answer).
"""
