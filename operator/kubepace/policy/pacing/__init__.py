"""How much CPU one run should hold."""
