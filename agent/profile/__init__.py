"""`firstword profile`: runs or reads many turns, and says where the wait goes.

The command is the public face. Nothing in this package is a promise to other code.
"""
