"""The `subskill` command line. `main.py` lists the commands and the modules that hold them."""
