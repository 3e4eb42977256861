"""The running operator, which ties the kinds to kopf and the listeners. Start with `operator`."""
