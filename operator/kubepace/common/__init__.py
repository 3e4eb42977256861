"""Small building blocks that every other package may use, and that know no kind of resource.

Start with `errors`, whose exceptions appear everywhere. `backoff`, `errors`, `hook_message`,
`samples`, `state_codec` and `text` are pure, so policies may import them.
"""
