"""The operator under a burst of labelled Jobs. `__main__` names the three measurements."""
