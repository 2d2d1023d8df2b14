"""Turns trials into answers: training, fitting, scores, what-ifs and debriefs, with no database or HTTP."""
