"""The reading of a time series from CSV, as people and monitoring tools export it.

Start with `reader`. It splits the text into `records`, rearranges known `exports`, finds the
`table` and its units, reads its `times`, and lines the values up as `spans`. Whatever the file
leaves ambiguous is refused, with the line and the flag that settles it.
"""
