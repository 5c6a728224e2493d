"""From an instruction's words to subgoals.

`lexicon` lists the words that the grammar knows, and `tokens` finds them. `clauses` cuts the tokens into one
clause a verb. `things` and `places` read what is handled and where it goes, `steps` words the subgoals, and
`reader` follows "it" and "them" from one clause to the next. `instructions` is the way in.
"""
