"""The pure decisions of adoption, which turn annotations into a DeadlineJob. Start with `decide`.
"""
