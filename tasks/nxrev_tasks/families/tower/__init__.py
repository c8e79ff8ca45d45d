"""The tower: a chain of ever harder crackmes, each encrypted under the answers below it.

A floor applies invertible `steps` to the words of its part and compares the result. The words are
kept in one of the `holdings`, at places that one of the `layouts` chooses. All of that is written
in a small `language` of `operations`, which one of the `presentations` turns into x86-64. `curve`
says which floor brings what.
"""
