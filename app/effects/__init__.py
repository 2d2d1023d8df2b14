"""Effects: what lessons have gained across a school's pupils."""
