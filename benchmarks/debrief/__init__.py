"""How often a debrief finds a fault, its cause and its cure."""
