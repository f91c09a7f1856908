"""The operator's questions, and the plans of moves that answer some of them."""
