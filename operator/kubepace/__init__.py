"""kubepace finishes batch jobs on time on fewer nodes.

The public interface is the custom resources, the commands, the configuration and the module
`kubepace.plugins`. Every other module in this package is private and may change in any release.
"""
