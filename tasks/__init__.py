"""A module per task: encode, head, loss, decode, score. `tasks.table` names them."""
