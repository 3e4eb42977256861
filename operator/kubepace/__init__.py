"""kubepace finishes batch jobs on time on the least CPU.

The public interface is the custom resources, the commands and the configuration.
Every module in this package is private and may change in any release.
"""
