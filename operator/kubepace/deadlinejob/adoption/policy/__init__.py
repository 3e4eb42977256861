"""The pure decisions of adoption.

Start with `decide`. It turns `annotations` into a `manifest`, or into Events for their owner.
"""
