"""The tables of the config file that set up more than the rules."""
