"""Uploaded files and the trials that are cut from them.

These modules use a few words besides the glossary's. A *sketch* is one file's estimate of its course, and a
survey combines the sketches of the files that come first by *rank*. An *anchor* is a copy of the layout that
segments or lessons refer to, kept so that they can be moved to a later layout. A layout's *origin* identifies
its axis and start line. An upload *holds* a trial if it is the trial's source or contains a duplicate of it,
which is called a *copy*. A *whole* trial is a complete lap or repetition, which a caller can restore even if
validation skipped it.
"""
